# @package _global_
# The variational quantum eigensolver, with the system's own circuit unless you add ansatz=brickwork.
defaults:
  - _self_
  - /ansatz: null
  - override /data: null
  - override /system: deuteron
  - override /optimizer: vqe/auto

tuned: {lr: 0.1}

model:
  _target_: qtorch.models.VQE
  layers: null  # Of a hardware-efficient ansatz. Null is one for each qubit.
  complete: null  # Whether to take the long circuit that reaches the exact state. Null is true without shots or noise.
  target_error: 1.0e-6  # In the system's unit. It judges the result, and does not stop the run.
  repeats: 20  # With shots, the final state is measured this often, and the scatter gives the errors.
  backend: ${backend}
