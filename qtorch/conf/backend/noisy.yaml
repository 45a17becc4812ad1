# The compiled simulator with error rates typical of superconducting qubits.
defaults:
  - native
  - _self_

noise:
  one_wire: 0.0005
  two_wire: 0.005
  amplitude_damping: 0.0
  phase_damping: 0.0
  two_wire_duration: 1.0
  readout: 0.02
  readout_one: null
