seed: 0
tuned:
  lr: 0.1
  steps: 1000
system:
  _target_: qtorch.physics.lmg.LMG
  particles: 4
  coupling: 1.0
  qeom: complete
backend:
  _target_: qtorch.backends.NativeBackend
  shots: null
  noise: null
  seed: 0
optimizer:
  _target_: qtorch.models.vqe.lbfgs_or_adam
  shots: null
  lr: 0.1
trainer:
  _target_: lightning.Trainer
  accelerator: cpu
  devices: 1
  max_steps: auto
  max_epochs: -1
  gradient_clip_val: null
  num_sanity_val_steps: 0
  enable_checkpointing: false
  enable_model_summary: false
  enable_progress_bar: false
  val_check_interval: auto
  check_val_every_n_epoch: null
logger:
  _target_: lightning.pytorch.loggers.CSVLogger
  name: logs
  version: ''
model:
  _target_: qtorch.models.VQE
  layers: null
  target_error: 1.0e-06
  repeats: 20
  backend:
    _target_: qtorch.backends.NativeBackend
    shots: null
    noise: null
    seed: 0
