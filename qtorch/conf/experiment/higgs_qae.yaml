# @package _global_
# A heavy Higgs boson among top pairs, found by a quantum autoencoder (arXiv 2112.04958).
# Alone, this is one run of the study. With --multirun it is all of them.
defaults:
  - override /model: published/qae
  - override /data: table

data:
  features: [lep1pt, lep2pt, b1pt, MET]
  train_size: 1000

hydra:
  sweeper:
    params:
      model: published/qae,qae,ae
      seed: range(5)
