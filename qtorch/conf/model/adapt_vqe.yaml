# @package _global_
# ADAPT-VQE on the shell model. It uses no optimizer or trainer.
defaults:
  - override /data: null
  - override /system: shell

model:
  _target_: qtorch.models.adapt.AdaptVQE
  target_error: 1.0e-8  # Relative to the exact ground-state energy. The state must also be the right one.
  max_layers: 2000  # Of each circuit. With 0 the run only diagonalises.
  states: 1  # The number of levels to find, up to 20.
  ansatz: adapt  # Or ucc: fixed singles and doubles.
  trotter_steps: 1  # Of the UCC ansatz.
  start: determinant  # Or 2p2h, which adds its two-particle two-hole admixtures.
  occupied: null  # The first determinant's qubits, such as [3,7]. Null is the lowest in energy.
  restarts: 10  # For each level, after a circuit stalls above it.
  penalty: 30.0  # MeV, on the states found before.
  precision: 0.01  # Angles count as optimised at this share of the pool's largest gradient.
  measurement:  # Of the finished circuits, on any backend but the exact native one.
    backend: ${backend}
    encoding: null  # jordan_wigner or binary. Null is binary where there is noise.
    resilience_levels: null  # On IBM backends: measure at each of these, such as [0,1,2].
    repeats: 4  # With shots, for the error bar.
