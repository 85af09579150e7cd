# Sánchez-Brizuela et al.: each cell of a 7 by 6 grid, classified on its own.
architecture: {method: cells, encoder: mobilenetv2_100.ra_in1k, input_size: [672, 576]}
steps: 2000
batch_size: 2
learning_rate: 0.0003
augmentation: {composites: false}
thresholds: {gauze_score: 0.5}
