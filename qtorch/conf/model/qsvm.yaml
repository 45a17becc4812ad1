# @package _global_
# A support vector machine on the fidelity of embedded states. It uses no optimizer or trainer.
defaults:
  - /embedding: entangling
  - _self_
  - override /data: pileup_features

model:
  _target_: qtorch.models.Classifier
  network: {_target_: qtorch.nn.QSVM, _partial_: true}
  loss: cross_entropy  # Or square.
  wires: null  # One for each feature, up to six.
  input_scale: 0.5  # The kernel's bandwidth, in radians for each standard deviation.
  penalties: [0.1, 1.0, 10.0]  # Values of C, chosen among on validation data.
  max_rows: 8000  # Of the training set. The kernel grows with the square.
  scaling: auto  # Quantile for features, standard for series and root for images. Or arctan, transient or none.
  reduction: pca  # For inputs wider than the embedding. Or resize, for images.
  backend: ${backend}
