# @package _global_
# A quantum autoencoder, which finds anomalies after training on background alone.
defaults:
  - _self_
  - override /data: table

tuned: {lr: 0.1, steps: 1000}

model:
  _target_: qtorch.models.Detector
  network: {_target_: qtorch.nn.QAE, _partial_: true}
  keep_best: true  # End with the weights of the lowest validation loss.
  robust: true  # Events far from the background's peak count less in training.
  wires: null  # One for each feature, up to eight. Each holds up to two.
  layers: 4
  trash: null  # A number of wires that should read zero. Null gives each reading a trained length in bits.
  input_scale: 0.25  # Radians for each standard deviation. A larger one can miss an extreme single feature.
  particles: 4  # Of a cloud, so many of the hardest are used besides its summary.
  backend: ${backend}
