# The last stage of the shipped model, which prunes the one before: see scripts/retrain.
based_on: surg-3.yaml
architecture:
  pruned:
    gated_blocks: [3, 4, 10, 12]
    attention_layers: 1
    inner_channels: [64, 48, 64, 96, 96, 160, 128, 128, 128, 256, 256, 256, 256, 256]
steps: 40000
learning_rate: 0.0007
encoder_rate: 0.33
seed: 5
