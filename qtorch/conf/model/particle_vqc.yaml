# @package _global_
# Particle clouds, with one wire for each of the hardest particles.
defaults:
  - _self_
  - override /data: particles

tuned: {lr: 0.02, steps: 1000}

model:
  _target_: qtorch.models.Classifier
  network: {_target_: qtorch.nn.ParticleVQC, _partial_: true}
  loss: cross_entropy  # Or square.
  keep_best: true  # End with the weights of the lowest validation loss.
  wires: 8  # The other particles count only in the cloud's summary.
  layers: 2
  backend: ${backend}
