# The compiled simulator with error rates typical of superconducting qubits.
defaults:
  - native
  - _self_

# Each rate is one number, or a list with one for each wire.
noise:
  one_wire: 0.0005  # The depolarising probability after each run of one-wire gates.
  two_wire: 0.005  # The same for each wire of a gate on several wires.
  amplitude_damping: 0.0  # After a one-wire gate.
  phase_damping: 0.0  # After a one-wire gate.
  two_wire_duration: 1.0  # How many times longer a wider gate is damped.
  readout: 0.02  # The probability of reading 1 for 0.
  readout_one: null  # That of reading 0 for 1. Null is the same.
