# A noisy simulation of an IBM device, from a snapshot of its calibration. It needs no account.
defaults:
  - ibm
  - _self_

name: fake_fez  # Any of Qiskit's snapshots.
fake: true
budget: null  # The most executions. Set it to see whether a run would fit on hardware.
max_seconds: null  # The same for the device's time.
