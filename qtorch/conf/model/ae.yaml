# @package _global_
# The classical baseline for anomalies: a variational autoencoder.
defaults:
  - _self_
  - override /data: table

tuned: {lr: 0.01, steps: 1000}

model:
  _target_: qtorch.models.Detector
  network: {_target_: qtorch.nn.Autoencoder, _partial_: true}
  keep_best: true  # End with the weights of the lowest validation loss.
  robust: true  # Events far from the background's peak count less in training.
  latent: 3
  hidden: [32, 32]
  particles: 4  # Of a cloud, so many of the hardest are used besides its summary.
