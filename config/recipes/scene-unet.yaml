# A CaDIS baseline. Needs a dataset with scene labels.
architecture: {method: unet, encoder: resnet50.a1_in1k, input_size: [480, 256]}
steps: 20000
batch_size: 8
learning_rate: 0.0002
augmentation: {composites: false}
