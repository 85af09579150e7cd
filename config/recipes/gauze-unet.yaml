# Sánchez-Brizuela et al.: U-Net with MobileNetV2 and the Dice loss.
architecture: {method: unet, encoder: mobilenetv2_100.ra_in1k, input_size: [320, 320]}
steps: 3000
batch_size: 8
learning_rate: 0.0005
augmentation: {composites: false}
thresholds: {gauze_score: 0.5}
