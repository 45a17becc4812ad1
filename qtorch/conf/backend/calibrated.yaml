# The compiled simulator with the error rates in an IBM backend's calibration.
defaults:
  - native
  - _self_

noise:
  _target_: qtorch.backends.calibrated_noise
  name: fake_manila  # A real name such as ibm_fez reads today's calibration. That needs an account, but no job.
  layout: null  # The qubit whose rates each wire gets, such as [5,3,2]. Null gives all the medians.
