# @package _global_
defaults:
  - override /data: ring

tuned: {lr: 0.1, steps: 200}

model:
  _target_: qtorch.models.Classifier
  network: {_target_: my_parts.RingNetwork, _partial_: true}
  layers: 2  # Keys that Classifier does not take go to the network.
  backend: ${backend}
