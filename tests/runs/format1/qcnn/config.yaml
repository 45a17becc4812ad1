seed: 0
tuned:
  lr: 0.03
  steps: 600
data:
  path: null
  test_path: null
  classes: null
  validation_fraction: 0.15
  test_fraction: 0.2
  train_size: 600
  validation_size: 200
  test_size: 12
  batch_size: 128
  split_seed: 0
  download: false
  url: null
  _target_: qtorch.data.PileupData
  kind: images
  pileup: true
backend:
  _target_: qtorch.backends.NativeBackend
  shots: null
  noise: null
  seed: 0
optimizer:
  _target_: torch.optim.Adam
  lr: 0.03
  fused: true
trainer:
  _target_: lightning.Trainer
  accelerator: cpu
  devices: 1
  max_steps: 200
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
    _target_: qtorch.nn.AmplitudeEmbedding
    offset: 1.0
  readout:
    _target_: qtorch.nn.ProbabilityReadout
    wires: null
  _target_: qtorch.models.Classifier
  network:
    _target_: qtorch.nn.QCNN
    _partial_: true
    input_shape:
    - 1
    - 32
    - 32
    classes: 2
  loss: cross_entropy
  keep_best: true
  wires: 4
  block: su4
  convolutions: 1
  initial_spread: null
  scaling: auto
  reduction: resize
  backend:
    _target_: qtorch.backends.NativeBackend
    shots: null
    noise: null
    seed: 0
