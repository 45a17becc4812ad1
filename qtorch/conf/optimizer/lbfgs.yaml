_target_: qtorch.optim.LBFGS
max_iter: 5  # Iterations in each step, all on the whole training set.
history_size: 100
