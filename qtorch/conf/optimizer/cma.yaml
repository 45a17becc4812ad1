_target_: qtorch.optim.CMAES
evaluations: 200  # In each step, all on the whole training set.
initial_step: 0.1  # The first standard deviation.
