_target_: qtorch.optim.SPSA
lr: 0.05  # About how far the first step moves each parameter.
perturbation: 0.05  # Raise it when the loss is noisy.
directions: 4  # Each costs two evaluations per step.
