# Sánchez-Brizuela et al., with RetinaNet in the place of YOLOv3.
architecture: {method: retinanet, encoder: resnet50.a1_in1k, input_size: [416, 320]}
steps: 3000
batch_size: 4
learning_rate: 0.0002
augmentation: {composites: false}
thresholds: {gauze_score: 0.5}
