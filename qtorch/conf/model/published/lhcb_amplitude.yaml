# @package _global_
# The amplitude model of arXiv 2202.13943: 16 features on 4 wires, or the muon set's 4 on 2.
defaults:
  - /embedding: amplitude
  - /ansatz: strongly_entangling
  - /readout: direct
  - _self_
  - override /data: jets

tuned: {lr: 0.02, steps: 1000}

model:
  _target_: qtorch.models.Classifier
  network: {_target_: qtorch.nn.VQC, _partial_: true}
  loss: square
  keep_best: true
  wires: null
  layers: 4
  embedding: {offset: null}
  initial_spread: null
  final_rotations: false
  scaling: arctan
  backend: ${backend}
