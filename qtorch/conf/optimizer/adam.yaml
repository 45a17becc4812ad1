_target_: torch.optim.Adam
lr: ${tuned.lr}  # The peak of the one-cycle schedule.
fused: true
