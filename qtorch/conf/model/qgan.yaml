# @package _global_
# A generator of events: a circuit with a wire for each column, trained against a discriminator.
defaults:
  - _self_
  - override /data: table

tuned: {lr: 0.002, steps: 3000}

data:
  batch_size: 256

model:
  _target_: qtorch.models.GAN
  network: {_target_: qtorch.nn.QuantumGenerator, _partial_: true}
  scaling: rank  # With power, the generator must learn each column's distribution too.
  discriminator: [64, 64, 64]  # The widths of its hidden layers.
  discriminator_lr: 0.005
  momentum: 0.5  # Adam's first beta, for both networks.
  moment_weight: 0.5  # Of the errors of the means and second moments, in the generator's loss.
  latent: null  # The number of noise variables. Null is one more than the columns.
  layers: 4
  ring: 4  # The most wires that are entangled with each other.
  initial_spread: 0.04  # Of the angles, in radians.
  backend: ${backend}
