# The default with --start-from. The starting model teaches whatever your frames leave unknown.
steps: 300
batch_size: 8
learning_rate: 0.0001
keep_statistics: true
