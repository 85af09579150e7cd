# The second stage of the shipped model, on the teacher's labels: see scripts/retrain.
based_on: surg-3-first.yaml
steps: 14800
learning_rate: 0.0008
encoder_rate: 0.3
decay_share: 0.8
seed: 4
presumed_clear: 0
photos: [scikit-image, opencv-doc]
augmentation:
  rendered_instruments: 0.08
  rendered_tissue: 0.05
