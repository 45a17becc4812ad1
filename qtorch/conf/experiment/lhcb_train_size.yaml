# @package _global_
# b-jet charge at LHCb (arXiv 2202.13943): performance against the size of the training set.
# Alone, this is one run of the study. With --multirun it is all of them.
defaults:
  - override /model: vqc_angle
  - override /data: jets

data:
  train_size: 300
  validation_size: 300  # A larger one would tell a small training set where to stop.

hydra:
  sweeper:
    params:
      model: published/lhcb_amplitude,vqc_angle,dnn
      data.train_size: 30,100,300,1000
      seed: range(5)
