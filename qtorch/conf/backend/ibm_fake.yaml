# A noisy simulation of an IBM device, from a snapshot of its calibration. It needs no account.
defaults:
  - ibm
  - _self_

name: fake_fez
fake: true
budget: null  # No limit. Set one to rehearse a run on hardware.
