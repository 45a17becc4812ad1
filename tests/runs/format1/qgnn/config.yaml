seed: 0
tuned:
  lr: 0.01
  steps: 1000
data:
  _target_: qtorch.data.TrackMLData
  path: null
  test_path: null
  phi_sectors: null
  validation_fraction: 0.15
  test_fraction: 0.15
  simulated_events: 3
  simulation_seed: 0
backend:
  _target_: qtorch.backends.NativeBackend
  shots: null
  noise: null
  seed: 0
optimizer:
  _target_: torch.optim.Adam
  lr: 0.05
  fused: true
trainer:
  _target_: lightning.Trainer
  accelerator: cpu
  devices: 1
  max_steps: 60
  max_epochs: -1
  gradient_clip_val: 1.0
  num_sanity_val_steps: 0
  enable_checkpointing: false
  enable_model_summary: false
  enable_progress_bar: false
logger: {}
model:
  _target_: qtorch.models.EdgeClassifier
  network:
    _target_: qtorch.nn.SegmentGNN
    hidden: 3
    rounds: 1
    block:
      _target_: qtorch.nn.QuantumBlock
      _partial_: true
      circuits: 2
      wires: 4
      embedding:
        _target_: qtorch.nn.AngleEmbedding
        axis: 'Y'
      ansatz:
        _target_: qtorch.nn.TTN
      backend:
        _target_: qtorch.backends.NativeBackend
        shots: null
        noise: null
        seed: 0
    edge_features: 5
    pair_features: 5
