# A large network, too slow to ship, that labels what the data leaves unknown.
architecture:
  foundation: vit_small_patch14_reg4_dinov2.lvd142m
steps: 3600
batch_size: 48
learning_rate: 0.0015
coarse_sources: [roboflow-lap, roboflow-robotic]
clear_sources: [endovis15-robotic]  # ex vivo, without cautery
