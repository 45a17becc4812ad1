# @package _global_
# Inputs as the amplitudes of the state.
defaults:
  - override /data: pileup_images
  - override /trainer: classifier

tuned: {lr: 0.03, steps: 1000}

model:
  _target_: qtorch.models.Classifier
  network: {_target_: qtorch.nn.VQC, _partial_: true}
  loss: cross_entropy  # Or square.
  keep_best: true  # End with the weights of the lowest validation loss.
  wires: null  # As many as hold the input, up to six.
  layers: 24
  embedding: {_target_: qtorch.nn.AmplitudeEmbedding, offset: 4.0}
  ansatz: {_target_: qtorch.nn.Brickwork}
  readout: {_target_: qtorch.nn.ProbabilityReadout, wires: null}
  initial_spread: 0.1
  final_rotations: true
  scaling: auto
  reduction: pca
  backend: ${backend}
