# @package _global_
# Jet images with pile-up, trained by COBYLA at 2,000 shots on 100 images (arXiv 2606.10150).
defaults:
  - override /model: published/qibo_images
  - override /data: pileup_images
  - override /optimizer: cobyla

data: {pileup: true, train_size: 100, validation_size: 100}
backend: {shots: 2000}
# A step must change the loss by more than the shots do.
optimizer: {initial_step: 0.5}
tuned: {steps: 250}

hydra:
  sweeper:
    params:
      seed: range(3)
