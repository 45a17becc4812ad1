# @package _global_
# Jet tagging by a quantum complete-graph network (arXiv 2403.04990).
# Alone, this is one run of the study. With --multirun it is all of them.
defaults:
  - override /model: published/qcgnn
  - override /data: particles
  - override /optimizer: radam

data: {batch_size: 64}

hydra:
  sweeper:
    params:
      model: published/qcgnn,qcgnn,deep_sets
      seed: range(5)
