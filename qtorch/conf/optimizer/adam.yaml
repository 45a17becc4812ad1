_target_: torch.optim.Adam
lr: 0.01  # The peak of the one-cycle schedule.
fused: true
