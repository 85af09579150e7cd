# The second stage on two cores. Give it the bundle of cpu.yaml with --start-from, which also
# makes that bundle its teacher.
steps: 2600
batch_size: 12
learning_rate: 0.001
seed: 1
coarse_sources: [roboflow-lap, roboflow-robotic]
clear_sources: [endovis15-robotic]  # ex vivo, without cautery
teacher_labels_smoke: false  # this teacher is no better than its student there
augmentation:
  rendered_instruments: 0.1
  rendered_tissue: 0.06
thresholds:  # chosen on the val split
  instrument_score: 0.8
  type: 0.35
  smoke: 0.7
  gauze_score: 0.87
