# @package _global_
# Minimisers against depth and training size (arXiv 2606.10150), on the 8×8 digits 0 and 1.
# Alone, this is one run of the study. With --multirun it is all of them.
defaults:
  - override /model: published/qibo_images
  - override /data: digits

model: {wires: 6, layers: 2}
data: {classes: [0, 1], train_size: 100}

hydra:
  sweeper:
    params:
      optimizer: adam,lbfgs,spsa,qng,cobyla,powell,nelder_mead,cma
      model.layers: 1,2,4
      data.train_size: 20,100
      seed: range(3)
