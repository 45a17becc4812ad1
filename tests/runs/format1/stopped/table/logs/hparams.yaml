seed: 0
tuned:
  lr: 0.01
  steps: 2500
data:
  path: events.csv
  test_path: null
  classes: null
  validation_fraction: 0.15
  test_fraction: 0.2
  train_size: null
  validation_size: 10000
  test_size: null
  batch_size: 16
  split_seed: 0
  tree: null
  encoding: utf-8
  decimal_comma: false
  _target_: qtorch.data.TableData
  label: kind
  features: null
  weight: w
  identifiers: null
backend:
  _target_: qtorch.backends.NativeBackend
  shots: null
  noise: null
  seed: 0
optimizer:
  _target_: torch.optim.Adam
  lr: 0.01
  fused: true
trainer:
  _target_: lightning.Trainer
  accelerator: cpu
  devices: 1
  max_steps: 20
  max_epochs: -1
  gradient_clip_val: null
  num_sanity_val_steps: 0
  enable_checkpointing: false
  enable_model_summary: false
  enable_progress_bar: false
  val_check_interval: 5
  check_val_every_n_epoch: null
logger:
  _target_: lightning.pytorch.loggers.CSVLogger
  name: logs
  version: ''
model:
  _target_: qtorch.models.Classifier
  network:
    _target_: qtorch.nn.DNN
    _partial_: true
    input_shape:
    - 5
    classes: 2
  loss: cross_entropy
  sparsity: 0.3
  keep_best: true
  hidden:
  - 4
  dropout: 0.0
  scaling: auto
