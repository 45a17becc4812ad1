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
  layers: 4  # Repetitions of the ansatz.
  reupload: true  # Repeat the embedding before every layer.
  train_scales: true  # Train a factor on each feature, for each upload.
  input_scale: 0.03  # That factor at the start of training, in radians.
  initial_spread: 0.3  # The standard deviation of the initial angles. Null draws them uniformly.
  final_rotations: true  # A trainable RY on each wire before it is measured.
  scaling: auto  # Quantile for features, standard for series and root for images. Or arctan, transient or none.
  reduction: pca  # For inputs wider than the embedding. Or resize, for images.
  backend: ${backend}
