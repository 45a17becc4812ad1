# @package _global_
defaults:
  - override /data: showers

tuned: {lr: 0.1, steps: 400}

model:
  _target_: my_task.Calibration
  layers: 3
  backend: ${backend}
