# @package _global_
# The quantum autoencoder of arXiv 2502.17301: one wire for each of the ten hardest particles.
defaults:
  - _self_
  - override /data: particles

tuned: {lr: 0.05, steps: 500}

model:
  _target_: qtorch.models.Detector
  network: {_target_: qtorch.nn.ParticleQAE, _partial_: true}
  wires: 10
  trash: 8
  backend: ${backend}
