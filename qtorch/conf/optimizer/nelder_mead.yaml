_target_: qtorch.optim.NelderMead
evaluations: 200  # In each step, all on the whole training set.
initial_step: 1.0  # The first edges of the simplex.
