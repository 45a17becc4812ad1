defaults:
  - default
  - _self_

# Null is tuned.steps, or a 25th of it for an optimiser that takes the whole training set in each step.
# With max_epochs set, null is no limit.
max_steps: null
val_check_interval: null  # In steps. Null is 25, or 1 for such an optimiser.
check_val_every_n_epoch: null
gradient_clip_val: null
