# @package _global_
# The classical HEP.TrkX network, on the sector graphs of the 2020 study.
defaults:
  - override /model: published/heptrkx

data: {phi_sectors: 8, eta_sectors: 2, join_sectors: false}
trainer: {max_steps: 6000}
