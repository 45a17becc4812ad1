# @package _global_
# The one-class kernel machine of arXiv 2301.10780, with two features on each wire.
defaults:
  - _self_
  - override /data: particles

model:
  _target_: qtorch.models.Detector
  network: {_target_: qtorch.nn.PublishedOneClassQSVM, _partial_: true}
  repeats: 3
  input_scale: 0.1  # Times the standardised features, before a tanh.
  nu: 0.01
  max_rows: 600
  particles: 6  # With its summary, a cloud then has 16 features, for eight wires.
  backend: ${backend}
