# @package _global_
# Anomalous jets, found by an autoencoder with one wire for each particle (arXiv 2502.17301).
# Alone, this is one run of the study. With --multirun it is all of them.
defaults:
  - override /model: published/particle_qae
  - override /data: particles

data: {train_size: 1000, batch_size: 100}

hydra:
  sweeper:
    params:
      model: published/particle_qae,qae,ae
      seed: range(5)
