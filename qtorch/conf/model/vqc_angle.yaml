# @package _global_
# Features as rotation angles, uploaded before every layer with trainable scales.
defaults:
  - override /data: jets
  - override /trainer: classifier

tuned: {lr: 0.02, steps: 1000}

model:
  _target_: qtorch.models.Classifier
  network: {_target_: qtorch.nn.VQC, _partial_: true}
  loss: cross_entropy  # Or square.
  keep_best: true  # End with the weights of the lowest validation loss.
  wires: null  # One for each feature, up to six.
  layers: 4
  embedding: {_target_: qtorch.nn.AngleEmbedding, axis: "Y", features_per_wire: 4}
  ansatz: {_target_: qtorch.nn.StronglyEntangling}
  readout: {_target_: qtorch.nn.ExpectationReadout}
  reupload: true
  train_scales: true
  input_scale: 0.03  # Small, so that the model starts nearly linear and gains detail as the data demands.
  initial_spread: 0.1
  final_rotations: true
  scaling: auto
  reduction: pca
  backend: ${backend}
