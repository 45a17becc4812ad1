# Computed correlations C_z(t) of the extended Agassi model.
defaults:
  - shared/split@_here_
  - _self_
  - optional /preset@_global_: ${model}_agassi

_target_: qtorch.data.agassi.AgassiData
evolution: trotter  # A circuit on the backend. Or exact.
trotter_steps: 6  # To every time.
taper: true  # Four qubits in place of eight, with the same probabilities.
site_order: descending  # m = 2, 1, -1, -2 within a level. Or paired: 1, -1, 2, -2.
grid: 21  # Values in [0, 2] of each of χ, Σ and Λ.
times: 100  # Equally spaced.
max_time: 10.0  # In ħ over the level spacing.
backend: ${backend}
validation_fraction: 0.03
test_fraction: 0.1
batch_size: 256
