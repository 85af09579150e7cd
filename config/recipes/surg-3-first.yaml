# The first stage of the shipped model, on one CPU core: see scripts/retrain.
architecture: {refined: true}
steps: 2857
batch_size: 8
learning_rate: 0.0012
encoder_rate: 0.2
decay_share: 0.0001  # the second stage lets the rate fall
seed: 3
keep_statistics: encoder
frozen:  # the first layers and the 5x5 kernels: their gradients would double the time of a step
  - encoder.conv_stem
  - encoder.bn1
  - encoder.blocks.[01]
  - encoder.blocks.2.0
  - encoder.blocks.[25].*.conv_dw
  - encoder.blocks.[25].*.bn2
online_teacher: false
photos: [scikit-image]
coarse_sources: [roboflow-lap, roboflow-robotic]
clear_sources: [endovis15-robotic]  # ex vivo, without cautery
bench_sources: [berkeley, cmu-dvrk, imperial-recode, jhu-srt-pad, ucsd-tracking]
ex_vivo_sources: [imperial-rai, jhu-srt, superdeep]
unlabelled_view: ok
presumed_clear: 0.5
