# @package _global_
# Jet tagging with one wire for each particle (arXiv 2502.17301), trained on 2,000 jets.
# Alone, this is one run of the study. With --multirun it is all of them.
defaults:
  - override /model: published/one_particle_one_qubit
  - override /data: particles

data: {train_size: 2000, batch_size: 100}

hydra:
  sweeper:
    params:
      model: published/one_particle_one_qubit,particle_vqc,deep_sets
      seed: range(5)
