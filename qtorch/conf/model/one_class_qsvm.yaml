# @package _global_
# Finds anomalies by a one-class SVM on the fidelity of embedded states. It uses no optimizer or trainer.
defaults:
  - _self_
  - override /data: table

model:
  _target_: qtorch.models.Detector
  network: {_target_: qtorch.nn.OneClassQSVM, _partial_: true}
  robust: true  # Events far from the background's peak count less in training.
  wires: null  # One for each feature, up to eight. Each holds up to two.
  input_scale: 0.35  # The kernel's bandwidth, in radians for each standard deviation.
  nu: 0.9  # The share of the training events that become support vectors. A high one ranks events more smoothly.
  max_rows: 2000  # Of the training set. The kernel grows with the square.
  particles: 4  # Of a cloud, so many of the hardest are used besides its summary.
  backend: ${backend}
