# The last stage of the shipped model, which prunes the one before: see scripts/retrain.
based_on: surg-3.yaml
architecture:
  pruned:
    gated_blocks: [3, 4, 10, 12]
    attention_layers: 1
    inner_channels: [64, 48, 64, 96, 96, 160, 128, 128, 128, 256, 256, 256, 256, 256]
steps: 37000
learning_rate: 0.0007
encoder_rate: 0.33
seed: 5
thresholds:  # chosen on the val split
  type: 0.35
  instrument_area: 0.003
  tip: 0.2
  smoke: 0.9
  gauze_score: 0.8
