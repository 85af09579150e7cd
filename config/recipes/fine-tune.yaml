# The default with --start-from. The starting model teaches whatever your frames leave unknown.
steps: 300
batch_size: 8
learning_rate: 0.00004
new_head_rate: 40
presumed_clear: 0
keep_statistics: true
