# @package _global_
# Jet images with and without pile-up (arXiv 2606.10150): amplitude models against a CNN.
# Alone, this is one run of the study. With --multirun it is all of them.
defaults:
  - override /model: published/qibo_images
  - override /data: pileup_images

hydra:
  sweeper:
    params:
      model: published/qibo_images,vqc_amplitude,cnn
      data.pileup: false,true
      seed: range(5)
