# @package _global_
# The quantum autoencoder of arXiv 2112.04958, with four parameters.
defaults:
  - _self_
  - override /data: table

tuned: {lr: 0.1, steps: 500}

model:
  _target_: qtorch.models.Detector
  network: {_target_: qtorch.nn.PublishedQAE, _partial_: true}
  limits: [1000, 900, 1000, 1000]  # The value of each feature that becomes the angle pi.
  trash: 2
  backend: ${backend}
