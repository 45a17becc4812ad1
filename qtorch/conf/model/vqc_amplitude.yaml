# @package _global_
# Inputs as the amplitudes of the state.
defaults:
  - /embedding: amplitude
  - /ansatz: brickwork
  - /readout: probability
  - _self_
  - override /data: pileup_images

tuned: {lr: 0.03, steps: 1500}

model:
  _target_: qtorch.models.Classifier
  network: {_target_: qtorch.nn.VQC, _partial_: true}
  loss: cross_entropy  # Or square.
  keep_best: true  # End with the weights of the lowest validation loss.
  wires: null  # As many as hold the input, up to six.
  layers: 40  # Repetitions of the ansatz.
  reupload: false
  train_scales: false
  initial_spread: null  # The standard deviation of the initial angles. Null draws them uniformly.
  final_rotations: true  # A trainable RY on each wire before it is measured.
  scaling: auto  # Quantile for features, standard for series and root for images. Or arctan, transient or none.
  reduction: pca  # For inputs wider than the embedding. Or resize, for images.
  backend: ${backend}
