seed: 0
tuned:
  lr: 0.25
  steps: 200
data:
  _target_: qtorch.data.annni.ANNNIData
  spins: 4
  states: exact
  vqe_sweeps: 2
  vqe_steps: 300
  grid: 4
  test_path: null
  train_size: 40
  validation_size: 40
  test_size: null
  batch_size: null
  split_seed: 0
  cache: false
preset:
  lr: 0.25
  steps: 200
  module: qtorch.models.likelihood.LikelihoodClassifier
  network: qtorch.nn.qcnn.QCNNEnsemble
  loss: likelihood
  wires: 4
  block: chain
  convolutions: 1
  offset: null
  readout: qtorch.nn.DirectReadout
  initial_spread: 0.6
  scaling: none
model:
  members: 2
  embedding:
    _target_: qtorch.nn.AmplitudeEmbedding
    offset: null
  readout:
    _target_: qtorch.nn.DirectReadout
  _target_: qtorch.models.likelihood.LikelihoodClassifier
  network:
    _target_: qtorch.nn.qcnn.QCNNEnsemble
    _partial_: true
    input_shape:
    - 16
    classes: 3
  loss: likelihood
  keep_best: true
  wires: 4
  block: chain
  convolutions: 1
  initial_spread: 0.6
  scaling: none
  reduction: pca
  backend:
    _target_: qtorch.backends.NativeBackend
    shots: null
    noise: null
    seed: 0
backend:
  _target_: qtorch.backends.NativeBackend
  shots: null
  noise: null
  seed: 0
optimizer:
  _target_: torch.optim.Adam
  lr: 0.25
  fused: true
trainer:
  _target_: lightning.Trainer
  accelerator: cpu
  devices: 1
  max_steps: 30
  max_epochs: -1
  gradient_clip_val: null
  num_sanity_val_steps: 0
  enable_checkpointing: false
  enable_model_summary: false
  enable_progress_bar: false
  val_check_interval: 25
  check_val_every_n_epoch: null
logger:
  _target_: lightning.pytorch.loggers.CSVLogger
  name: logs
  version: ''
