# Reiter: the teacher. Give its bundle to smoke-densenet169 with --teacher.
architecture: {method: classifier, encoder: densenet121.ra_in1k, input_size: [224, 224]}
steps: 1500
batch_size: 12
learning_rate: 0.0003
augmentation: {composites: false}
presumed_clear: 0
