# @package _global_
# b-jet charge at LHCb (arXiv 2202.13943): the 4-wire amplitude and 16-wire angle models against a DNN.
# Alone, this is one run of the study. With --multirun it is all of them.
defaults:
  - override /model: published/lhcb_amplitude
  - override /data: jets

hydra:
  sweeper:
    params:
      model: published/lhcb_amplitude,published/lhcb_angle,vqc_angle,dnn
      seed: range(5)
