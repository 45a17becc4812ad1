_target_: torch.optim.RAdam
lr: ${tuned.lr}  # The peak of the one-cycle schedule.
