seed: 0
tuned:
  lr: 0.001
  steps: 1000
system:
  _target_: qtorch.physics.lih.LiH
  bond_length: 2.2
  qubits: 4
backend:
  _target_: qtorch.backends.NativeBackend
  shots: null
  noise: null
  seed: 0
optimizer:
  _target_: torch.optim.Adam
  lr: 0.001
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
  _target_: qtorch.models.rl.AnsatzSearch
  episodes: 6
  max_gates: 6
  target_error: 0.0016
  reference: exact
  iterations: 30
  curriculum:
    _target_: qtorch.models.rl.MovingThreshold
    start: 0.01
    period: 500
    margin: 0.001
    successes: 25
  agent:
    _target_: qtorch.models.rl.AgentSettings
    hidden:
    - 4
    batch_size: 4
    memory: 50
    steps_per_update: 4
    target_period: 100
    discount: 0.88
    horizon: 6
    exploration_decay: 0.999
    least_exploration: 0.05
  backend:
    _target_: qtorch.backends.NativeBackend
    shots: null
    noise: null
    seed: 0
