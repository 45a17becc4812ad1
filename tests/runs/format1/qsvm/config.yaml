seed: 0
tuned:
  lr: 0.01
  steps: 1000
data:
  path: null
  test_path: null
  classes: null
  validation_fraction: 0.15
  test_fraction: 0.2
  train_size: 40
  validation_size: 60
  test_size: 12
  batch_size: 128
  split_seed: 0
  download: false
  url: null
  _target_: qtorch.data.PileupData
  kind: features
  pileup: true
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
  max_steps: 1000
  max_epochs: -1
  gradient_clip_val: null
  num_sanity_val_steps: 0
  enable_checkpointing: false
  enable_model_summary: false
  enable_progress_bar: false
  val_check_interval: 25
  check_val_every_n_epoch: null
logger: {}
model:
  embedding:
    _target_: qtorch.nn.EntanglingEmbedding
    axis: 'Y'
    features_per_wire: 4
  _target_: qtorch.models.Classifier
  network:
    _target_: qtorch.nn.QSVM
    _partial_: true
    input_shape:
    - 6
    classes: 2
  loss: cross_entropy
  wires: null
  input_scale: 0.5
  penalties:
  - 0.1
  - 1.0
  - 10.0
  max_rows: 8000
  scaling: auto
  reduction: pca
  backend:
    _target_: qtorch.backends.NativeBackend
    shots: null
    noise: null
    seed: 0
