# Shaft and jaws from the manifest's `parts`, as a scene head. Give it --start-from shipped.
scene_from_parts: true
steps: 300
batch_size: 8
learning_rate: 0.00004
new_head_rate: 40
presumed_clear: 0
keep_statistics: true
