# @package _global_
# The classical baseline for particle clouds: a dense network on each particle, and one on their mean.
defaults:
  - _self_
  - override /data: particles

tuned: {lr: 0.01, steps: 1000}

model:
  _target_: qtorch.models.Classifier
  network: {_target_: qtorch.nn.DeepSets, _partial_: true}
  loss: cross_entropy  # Or square.
  keep_best: true  # End with the weights of the lowest validation loss.
  hidden: [32, 32]  # For each particle.
  pooled: [32]  # For the mean.
