# The compiled simulator with the error rates in an IBM backend's calibration.
defaults:
  - native
  - _self_

noise:
  _target_: qtorch.backends.calibrated_noise
  name: fake_manila
  layout: null
