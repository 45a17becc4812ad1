# @package _global_
# A stand-in for the image classifier of arXiv 2606.10150: raw pixels as amplitudes. 8×8 takes 6 wires.
defaults:
  - /embedding: amplitude
  - /ansatz: brickwork
  - /readout: direct
  - _self_
  - override /data: pileup_images

tuned: {lr: 0.05, steps: 1000}

model:
  _target_: qtorch.models.Classifier
  network: {_target_: qtorch.nn.VQC, _partial_: true}
  loss: square
  keep_best: true
  wires: 10
  layers: 6
  embedding: {offset: null}
  initial_spread: null
  final_rotations: true
  scaling: none
  backend: ${backend}
