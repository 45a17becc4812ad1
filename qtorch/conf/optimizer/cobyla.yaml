_target_: qtorch.optim.COBYLA
evaluations: 50  # In each step, all on the whole training set.
initial_step: 0.5
