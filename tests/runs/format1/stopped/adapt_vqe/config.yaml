seed: 0
tuned:
  lr: 0.01
  steps: 1000
system:
  _target_: qtorch.physics.shell.ShellModel
  nucleus: 6Li
  interaction: null
  projection: null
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
  gradient_clip_val: 1.0
  num_sanity_val_steps: 0
  enable_checkpointing: false
  enable_model_summary: false
  enable_progress_bar: true
logger:
  _target_: lightning.pytorch.loggers.CSVLogger
  name: logs
  version: ''
model:
  _target_: qtorch.models.adapt.AdaptVQE
  target_error: 1.0e-08
  max_layers: 2000
  states: 1
  ansatz: adapt
  trotter_steps: 1
  start: determinant
  occupied: null
  restarts: 10
  penalty: 30.0
  precision: 0.01
  measurement:
    backend:
      _target_: qtorch.backends.NativeBackend
      shots: null
      noise: null
      seed: 0
    encoding: null
    resilience_levels: null
    repeats: 4
