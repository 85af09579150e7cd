# A small, short run, for comparing techniques and for leaving sources out on a CPU.
architecture: {input_size: [224, 160]}
steps: 1000
batch_size: 12
learning_rate: 0.0015
coarse_sources: [roboflow-lap, roboflow-robotic]
