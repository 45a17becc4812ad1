_target_: qtorch.optim.QNG
lr: 0.2  # The peak of the one-cycle schedule.
momentum: 0.9
damping: 0.1  # Added to the metric's diagonal.
metric_samples: 8  # Rows of each batch that the metric is averaged over.
