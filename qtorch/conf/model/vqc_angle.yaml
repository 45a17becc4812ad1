# @package _global_
# Features as rotation angles, uploaded before every layer with trainable scales.
defaults:
  - /embedding: angle
  - /ansatz: strongly_entangling
  - /readout: expectation
  - _self_
  - override /data: jets

tuned: {lr: 0.02, steps: 2500}

model:
  _target_: qtorch.models.Classifier
  network: {_target_: qtorch.nn.VQC, _partial_: true}
  loss: cross_entropy  # Or square.
  sparsity: 0.15  # Switches off features that carry only noise.
  keep_best: true  # End with the weights of the lowest validation loss.
  wires: null  # One for each feature, up to six.
  layers: 4
  reupload: true
  train_scales: true
  input_scale: 0.03  # In radians, at the start of training.
  initial_spread: 0.3
  final_rotations: true
  scaling: auto
  reduction: pca
  backend: ${backend}
