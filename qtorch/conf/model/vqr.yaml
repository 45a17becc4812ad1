# @package _global_
# A variational quantum regressor: every angle is a trained affine function of the features.
defaults:
  - _self_
  - override /data: table

tuned: {lr: 0.03, steps: 3000}

model:
  _target_: qtorch.models.Regressor
  network: {_target_: qtorch.nn.VQR, _partial_: true}
  loss: square  # Or huber, which outliers pull less.
  keep_best: true  # End with the weights of the lowest validation loss.
  wires: null  # One for each target, and at least four.
  layers: 4
  ring: 4  # The most wires that are entangled with each other.
  initial_spread: 0.1  # Of the angles, in radians.
  scaling: standard
  backend: ${backend}
