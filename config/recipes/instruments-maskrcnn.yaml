# The instrument paper: Mask R-CNN with ResNet-50.
architecture: {method: maskrcnn, encoder: resnet50.a1_in1k, input_size: [352, 256]}
steps: 6000
batch_size: 2
learning_rate: 0.0003
augmentation: {composites: false}
keep_statistics: true  # a batch of two is too small to normalise by
