# Computed ground states of the ANNNI chain. Training and validation lie on the axes κ = 0 and h = 0.
defaults:
  - _self_
  - optional /preset@_global_: ${model}_annni

_target_: qtorch.data.annni.ANNNIData
spins: 12  # From 4 to 16.
states: vqe  # Or exact. The VQE always runs on the native engine.
vqe_sweeps: 2  # The depth of the VQE's circuit.
vqe_steps: 300  # Of Adam.
grid: 20  # The test set has this many values of κ in [0, 1], times as many of h in [0, 2].
test_path: null  # A table of kappa and h, in place of the grid.
train_size: 40  # Half on each axis.
validation_size: 40
test_size: null  # At most.
batch_size: null
split_seed: 0  # Places the points on the axes.
cache: true  # Keep states that took long in the user's cache.
