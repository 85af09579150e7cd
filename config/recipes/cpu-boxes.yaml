# The third stage on two cores, under `torchrun --nproc-per-node 2`. Give it the bundle of
# cpu-student.yaml with --start-from.
steps: 3200
batch_size: 8
learning_rate: 0.001
seed: 2
frozen: [encoder.conv_stem, encoder.bn1, encoder.blocks.0, encoder.blocks.1]
coarse_sources: [roboflow-lap, roboflow-robotic]
clear_sources: [endovis15-robotic]  # ex vivo, without cautery
teacher_labels_smoke: false
augmentation:
  pasted_instruments: 0.45
  pasted_gauze: 0.2
  rendered_instruments: 0.1
  rendered_tissue: 0.06
thresholds:  # chosen on the val split
  instrument_score: 0.7
  type: 0.35
  smoke: 0.85
  gauze_score: 0.87
