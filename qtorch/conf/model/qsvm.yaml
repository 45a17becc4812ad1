# @package _global_
# A support vector machine on the fidelity of embedded states. It uses no optimizer or trainer.
defaults:
  - override /data: pileup_features
  - override /trainer: classifier

model:
  _target_: qtorch.models.Classifier
  network: {_target_: qtorch.nn.QSVM, _partial_: true}
  loss: cross_entropy  # Or square.
  wires: null  # One for each feature, up to six.
  embedding: {_target_: qtorch.nn.EntanglingEmbedding, axis: "Y", features_per_wire: 4}
  input_scale: 0.5  # The kernel's bandwidth, in radians for each standard deviation.
  penalties: [0.1, 1.0, 10.0]  # Values of C, chosen among on validation data.
  scaling: auto
  reduction: pca
  backend: ${backend}
