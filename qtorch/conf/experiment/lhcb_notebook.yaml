# @package _global_
# The amplitude model of arXiv 2202.13943 as its authors' notebook trains it: on 200 jets for 10 epochs, with
# the arctangent of features that are not standardised. That turns the pion's momentum into a nearly constant
# amplitude. Without one, reversing all charges hardly changes the state, as x and −x are the same state.
# Alone, this is one run of the study. With --multirun it is all of them.
defaults:
  - override /model: published/lhcb_amplitude
  - override /data: jets

model: {scaling: none, keep_best: false, initial_spread: 0.27}  # The spread of Keras's default angles.
tuned: {lr: 0.04, steps: 70}  # Over the one-cycle schedule, the mean rate is the notebook's 0.02.
data:
  train_size: 200
  batch_size: 32
  split_seed: ${seed}  # The notebook too draws its jets anew.
  features:
    - arctan(mu_Q)
    - arctan(mu_pTrel)
    - arctan(mu_dist)
    - arctan(k_Q)
    - arctan(k_pTrel)
    - arctan(k_dist)
    - arctan(pi_Q)
    - arctan(pi_pTrel)
    - arctan(pi_dist)
    - arctan(e_Q)
    - arctan(e_pTrel)
    - arctan(e_dist)
    - arctan(p_Q)
    - arctan(p_pTrel)
    - arctan(p_dist)
    - arctan(Jet_QTOT)

hydra:
  sweeper:
    params:
      seed: range(10)
