# For `adapt`, which trains a copy of the decoder on a frozen encoder. It stops at `steps`, or sooner
# by the clock. The expert answers only on its rig, so the samples stay close to the rig's frames.
steps: 2400
batch_size: 6
learning_rate: 0.002
weight_decay: 0.01
augmentation:
  camera_effects: 0.5
  pasted_instruments: 0.4
  pasted_gauze: 0.25
  pasted_tissue: 0
  rendered_instruments: 0.05
  rendered_gauze: 0.05
  rendered_smoke: 0
  rendered_tissue: 0
  unusable_views: 0
  benches: 0.05
  sutures: 0.05
  consoles: 0
  grey: 0.03
  pale: 0.03
  glare: 0.03
