# @package _global_
# Top pairs from a style-based quantum generator (arXiv 2110.06933), against qgan and its classical twin.
# Alone, this is one run of the study. With --multirun it is all of them.
defaults:
  - override /model: published/style_qgan
  - override /data: table

hydra:
  sweeper:
    params:
      model: published/style_qgan,qgan,gan
      seed: range(5)
