# @package _global_
# The classical baseline for features: a dense network.
defaults:
  - override /data: jets
  - override /trainer: classifier

tuned: {lr: 0.01, steps: 2500}

model:
  _target_: qtorch.models.Classifier
  network: {_target_: qtorch.nn.DNN, _partial_: true}
  loss: cross_entropy  # Or square.
  sparsity: 0.3  # Switches off features that carry only noise.
  keep_best: true  # End with the weights of the lowest validation loss.
  hidden: [64, 64]
  dropout: 0.0
  scaling: auto
