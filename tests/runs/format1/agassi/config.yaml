seed: 0
tuned:
  lr: 0.02
  steps: 10000
data:
  path: null
  test_path: null
  classes: null
  validation_fraction: 0.15
  test_fraction: 0.1
  train_size: null
  validation_size: 10000
  test_size: null
  batch_size: 256
  split_seed: 0
  _target_: qtorch.data.agassi.AgassiData
  evolution: trotter
  trotter_steps: 6
  taper: true
  site_order: descending
  grid: 5
  times: 8
  max_time: 10.0
  backend:
    _target_: qtorch.backends.NativeBackend
    shots: null
    noise: null
    seed: 0
optimizer:
  weight_decay: 0.02
  decoupled_weight_decay: true
  _target_: torch.optim.Adam
  lr: 0.02
  fused: true
preset:
  lr: 0.02
  steps: 10000
  val_check_interval: 250
  keep_best: false
  hidden:
  - 64
  - 64
  - 64
  scaling: transient
backend:
  _target_: qtorch.backends.NativeBackend
  shots: null
  noise: null
  seed: 0
trainer:
  _target_: lightning.Trainer
  accelerator: cpu
  devices: 1
  max_steps: 60
  max_epochs: -1
  gradient_clip_val: null
  num_sanity_val_steps: 0
  enable_checkpointing: false
  enable_model_summary: false
  enable_progress_bar: false
  val_check_interval: 30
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
    - 1
    - 8
    classes: 4
  loss: cross_entropy
  sparsity: 0.3
  keep_best: false
  hidden:
  - 6
  dropout: 0.0
  scaling: transient
