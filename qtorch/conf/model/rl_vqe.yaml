# @package _global_
# A double-DQN agent builds the circuit gate by gate. The optimizer trains its Q-network; there is no trainer.
defaults:
  - _self_
  - override /data: null
  - override /system: lih

tuned: {lr: 0.001}

model:
  _target_: qtorch.models.rl.AnsatzSearch
  episodes: 2500  # Circuits to build.
  max_gates: 40  # An episode fails at this length.
  target_error: 1.6e-3  # In the system's unit: chemical accuracy, in hartree.
  reference: exact  # Or bound, which keeps the exact energy from the agent.
  iterations: 30  # The most Newton steps for the angles after each gate.
  curriculum:
    _target_: qtorch.models.rl.MovingThreshold
    start: 0.01  # The first threshold, in the system's unit.
    period: 500  # Episodes between resets to the best error plus the margin.
    margin: 1.0e-3
    successes: 25  # After so many, the threshold drops by a tenth of the margin.
  agent:
    _target_: qtorch.models.rl.AgentSettings
    hidden: [128, 128]
    batch_size: 64
    memory: 20000
    steps_per_update: 4
    target_period: 100  # In updates.
    discount: 0.88
    horizon: 6  # Steps of real rewards in each return.
    exploration_decay: 0.999  # For each update.
    least_exploration: 0.05
  backend: ${backend}  # Measures the final circuit. The search itself is always native.
