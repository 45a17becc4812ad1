# @package _global_
# A stand-in for the feature classifier of arXiv 2606.10150. Its Hadamards merge into the first layer.
defaults:
  - /embedding: angle
  - /ansatz: brickwork
  - /readout: direct
  - _self_
  - override /data: pileup_features

tuned: {lr: 0.05, steps: 1000}

model:
  _target_: qtorch.models.Classifier
  network: {_target_: qtorch.nn.VQC, _partial_: true}
  loss: square
  keep_best: true
  wires: 6
  layers: 6
  embedding: {features_per_wire: 1}
  reupload: false
  train_scales: false
  initial_spread: null
  final_rotations: true
  scaling: arctan
  backend: ${backend}
