# @package _global_
# The parton distributions of arXiv 2011.13934: a wire for each flavour.
defaults:
  - _self_
  - override /data: partons
  - override /optimizer: bfgs

tuned: {lr: 0.01, steps: 4000}

model:
  _target_: qtorch.models.Regressor
  network: {_target_: qtorch.nn.QPDF, _partial_: true}
  loss: square
  keep_best: true
  layers: 3
  backend: ${backend}
