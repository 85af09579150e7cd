# Reiter: a noisy student, which also learns from the unlabelled frames.
architecture: {method: classifier, encoder: densenet169.tv_in1k, input_size: [224, 224]}
steps: 3000
batch_size: 12
learning_rate: 0.0003
augmentation: {composites: false}
presumed_clear: 0
