# @package _global_
# Parton distributions from a circuit (arXiv 2011.13934), with 112 and with 192 parameters.
# Alone, this is one run of the study. With --multirun it is all of them.
defaults:
  - override /model: published/qpdf
  - override /data: partons

hydra:
  sweeper:
    params:
      model.layers: 3,5
      seed: range(5)
