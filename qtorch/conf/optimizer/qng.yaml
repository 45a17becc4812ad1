_target_: qtorch.optim.QNG
lr: 0.05
momentum: 0.0
damping: 0.01
metric_samples: 8  # Rows of each batch that the metric is averaged over.
