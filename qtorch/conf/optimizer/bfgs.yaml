_target_: qtorch.optim.BFGS
max_iter: 25  # Iterations in each step, all on the whole training set.
