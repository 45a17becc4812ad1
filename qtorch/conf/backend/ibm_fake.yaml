# A noisy simulation of an IBM device, from a snapshot of its calibration. It needs no account.
defaults:
  - ibm
  - _self_

name: fake_fez
fake: true
# No limits. Set them to see whether a run would fit on hardware.
budget: null
max_seconds: null
