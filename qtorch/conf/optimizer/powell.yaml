_target_: qtorch.optim.Powell
evaluations: 200  # In each step, all on the whole training set.
initial_step: 0.5  # The first trial move of a line search.
