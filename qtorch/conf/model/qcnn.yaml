# @package _global_
# A quantum convolutional network: shared two-wire blocks, and pooling that halves the wires.
defaults:
  - /embedding: amplitude
  - /readout: probability
  - _self_
  - override /data: digits
  - override /trainer: classifier

tuned: {lr: 0.03, steps: 600}

model:
  _target_: qtorch.models.Classifier
  network: {_target_: qtorch.nn.QCNN, _partial_: true}
  loss: cross_entropy  # Or square.
  keep_best: true  # End with the weights of the lowest validation loss.
  wires: 6
  block: su4  # Or so4 or ry.
  convolutions: 3  # In each stage.
  initial_spread: null
  scaling: auto
  reduction: pca
  backend: ${backend}
