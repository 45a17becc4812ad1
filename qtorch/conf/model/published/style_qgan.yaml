# @package _global_
# The generator of arXiv 2110.06933, with the discriminator and the training of model=qgan.
defaults:
  - _self_
  - override /data: table

tuned: {lr: 0.01, steps: 3000}

data:
  batch_size: 256

model:
  _target_: qtorch.models.GAN
  network: {_target_: qtorch.nn.StyleGenerator, _partial_: true}
  scaling: power
  discriminator: [64, 64, 64]  # The widths of its hidden layers.
  discriminator_lr: 0.005
  momentum: 0.5  # Adam's first beta, for both networks.
  moment_weight: 0  # The published loss has no such term.
  latent: 5  # The number of noise variables.
  backend: ${backend}
