# @package _global_
# The quantum complete-graph network of arXiv 2403.04990.
defaults:
  - _self_
  - override /data: particles

tuned: {lr: 0.001, steps: 3000}

model:
  _target_: qtorch.models.Classifier
  network: {_target_: qtorch.nn.PublishedQCGNN, _partial_: true}
  loss: cross_entropy
  wires: 6  # Or 3. Four more hold a particle's index.
  particles: 16
  least_share: 0.025  # Of the jet's pT, for a particle to count.
  uploads: 2
  backend: ${backend}
