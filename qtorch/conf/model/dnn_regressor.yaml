# @package _global_
# The classical twin of vqr: a dense network.
defaults:
  - _self_
  - override /data: table

tuned: {lr: 0.02, steps: 3000}

model:
  _target_: qtorch.models.Regressor
  network: {_target_: qtorch.nn.DNNRegressor, _partial_: true}
  loss: square  # Or huber, which outliers pull less.
  keep_best: true  # End with the weights of the lowest validation loss.
  hidden: [64, 64]  # The widths of the hidden layers.
  scaling: standard
