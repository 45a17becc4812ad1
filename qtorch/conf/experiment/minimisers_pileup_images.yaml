# @package _global_
# Minimisers against depth and training size (arXiv 2606.10150), on jet images with pile-up.
# Alone, this is one run of the study. With --multirun it is all of them.
defaults:
  - override /model: published/qibo_images
  - override /data: pileup_images

data: {train_size: 100, validation_size: 100}

hydra:
  sweeper:
    params:
      optimizer: adam,lbfgs,spsa,qng,cobyla,powell,nelder_mead,cma
      model.layers: 1,3,6
      data.train_size: 100,400
      seed: range(3)
