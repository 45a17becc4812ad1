# @package _global_
# Six-qubit LiH with the agent and threshold of Ostaszewski et al., scaled down from days on a CPU to minutes.
# The comments give the paper's values.
defaults:
  - override /model: rl_vqe

system: {qubits: 6}
tuned: {lr: 1.0e-4}

model:
  episodes: 1000  # 50,000
  curriculum:
    start: 5.0e-3
    period: 200  # 2,000
    margin: 1.0e-3
    successes: 5  # 50
  agent:
    hidden: [100, 100, 100, 100, 100]  # 2,000 each
    batch_size: 100  # 1,000
    steps_per_update: 4  # 1
    target_period: 500
    exploration_decay: 0.9995  # 0.99995
