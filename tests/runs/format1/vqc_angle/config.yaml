seed: 0
tuned:
  lr: 0.02
  steps: 2500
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
  tree: null
  encoding: utf-8
  decimal_comma: false
  _target_: qtorch.data.JetData
  feature_set: complete
  weight: null
backend:
  _target_: qtorch.backends.NativeBackend
  shots: null
  noise: null
  seed: 0
optimizer:
  _target_: torch.optim.Adam
  lr: 0.02
  fused: true
trainer:
  _target_: lightning.Trainer
  accelerator: cpu
  devices: 1
  max_steps: 75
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
    _target_: qtorch.nn.AngleEmbedding
    axis: 'Y'
    features_per_wire: 4
  ansatz:
    _target_: qtorch.nn.StronglyEntangling
  readout:
    _target_: qtorch.nn.ExpectationReadout
  _target_: qtorch.models.Classifier
  network:
    _target_: qtorch.nn.VQC
    _partial_: true
    input_shape:
    - 16
    classes: 2
  loss: cross_entropy
  sparsity: 0.15
  keep_best: true
  wires: 2
  layers: 2
  reupload: true
  train_scales: true
  input_scale: 0.03
  initial_spread: 0.3
  final_rotations: true
  scaling: auto
  reduction: pca
  backend:
    _target_: qtorch.backends.NativeBackend
    shots: null
    noise: null
    seed: 0
