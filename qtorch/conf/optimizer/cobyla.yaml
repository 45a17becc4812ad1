_target_: qtorch.optim.COBYLA
evaluations: 200  # In each step, all on the whole training set.
initial_step: 0.1  # The first radius of the trust region.
