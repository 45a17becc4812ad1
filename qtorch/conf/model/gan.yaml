# @package _global_
# The classical twin of qgan: a dense generator.
defaults:
  - _self_
  - override /data: table

tuned: {lr: 0.002, steps: 3000}

data:
  batch_size: 256

model:
  _target_: qtorch.models.GAN
  network: {_target_: qtorch.nn.DenseGenerator, _partial_: true}
  scaling: rank  # With power, the generator must learn each column's distribution too.
  discriminator: [64, 64, 64]  # The widths of its hidden layers.
  discriminator_lr: 0.005
  momentum: 0.5  # Adam's first beta, for both networks.
  moment_weight: 0.5  # Of the errors of the means and second moments, in the generator's loss.
  latent: null  # The number of noise variables. Null is one more than the columns.
  hidden: [64, 64]  # The widths of the generator's hidden layers.
