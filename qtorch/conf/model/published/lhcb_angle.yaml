# @package _global_
# The angle model of arXiv 2202.13943: one wire for each feature. The muon set takes model.wires=4.
defaults:
  - /embedding: angle
  - /ansatz: strongly_entangling
  - /readout: direct
  - _self_
  - override /data: jets

tuned: {lr: 0.05, steps: 300}

model:
  _target_: qtorch.models.Classifier
  network: {_target_: qtorch.nn.VQC, _partial_: true}
  loss: square
  keep_best: true
  wires: 16
  layers: 5
  embedding: {axis: "X", features_per_wire: 1}
  reupload: false
  train_scales: false
  final_rotations: false
  initial_spread: 0.1  # From uniform angles, the gradients of so wide a circuit nearly vanish.
  scaling: arctan
  backend: ${backend}
