_target_: torch.optim.SGD
lr: 0.05  # The peak of the one-cycle schedule.
momentum: 0.9
nesterov: false
