# @package _global_
# A quantum convolutional network: shared two-wire blocks, and pooling that halves the wires.
defaults:
  - override /data: digits
  - override /trainer: classifier

tuned: {lr: 0.03, steps: 600}

model:
  _target_: qtorch.models.Classifier
  network: {_target_: qtorch.nn.QCNN, _partial_: true}
  loss: cross_entropy  # Or square.
  keep_best: true  # End with the weights of the lowest validation loss.
  wires: 8
  block: su4  # Or so4 or ry.
  convolutions: 1  # In each stage.
  embedding: {_target_: qtorch.nn.AmplitudeEmbedding, offset: 8.0}
  readout: {_target_: qtorch.nn.ProbabilityReadout, wires: null}
  initial_spread: null
  scaling: auto
  reduction: pca
  backend: ${backend}
