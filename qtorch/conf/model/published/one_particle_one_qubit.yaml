# @package _global_
# The classifier of arXiv 2502.17301: one wire for each of the ten hardest particles.
defaults:
  - _self_
  - override /data: particles

tuned: {lr: 0.05, steps: 500}

model:
  _target_: qtorch.models.Classifier
  network: {_target_: qtorch.nn.OneParticleOneQubit, _partial_: true}
  loss: least_squares
  wires: 10
  output: first  # Or sum, for a trained sum over all wires.
  backend: ${backend}
