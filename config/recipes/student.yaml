# The shipped network, sized for a GPU. Give it the teacher's bundle with --teacher.
steps: 6000
batch_size: 96
learning_rate: 0.003
coarse_sources: [roboflow-lap, roboflow-robotic]
clear_sources: [endovis15-robotic]  # ex vivo, without cautery
