# @package _global_
# The 4-wire muon model of arXiv 2202.13943: ideal, with shots, with a device's noise, and with both.
# Alone, this is the ideal run. With --multirun it is all of them.
defaults:
  - override /model: published/lhcb_angle
  - override /data: jets

model: {wires: 4}
data: {feature_set: muon, train_size: 1000}
tuned: {steps: 100}

hydra:
  sweeper:
    params:
      backend: native,calibrated
      backend.shots: "null,2000"
      seed: range(3)
