# What two cores can train in little over an hour, without a teacher.
steps: 2800
presumed_clear: 0
batch_size: 12
learning_rate: 0.0015
coarse_sources: [roboflow-lap, roboflow-robotic]
