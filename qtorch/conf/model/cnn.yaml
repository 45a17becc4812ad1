# @package _global_
# The classical baseline for images: a convolutional network.
defaults:
  - override /data: pileup_images
  - override /trainer: classifier

tuned: {lr: 0.005, steps: 1000}

model:
  _target_: qtorch.models.Classifier
  network: {_target_: qtorch.nn.CNN, _partial_: true}
  loss: cross_entropy  # Or square.
  keep_best: true  # End with the weights of the lowest validation loss.
  channels: [16, 32]
  kernel: 5
  hidden: [64]
  dropout: 0.2
  scaling: auto
