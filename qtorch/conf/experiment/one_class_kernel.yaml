# @package _global_
# Anomalous jets, found by a one-class SVM on a quantum kernel (arXiv 2301.10780).
# Alone, this is one run of the study. With --multirun it is all of them.
defaults:
  - override /model: published/one_class_qsvm
  - override /data: particles

data: {train_size: 600}

hydra:
  sweeper:
    params:
      model: published/one_class_qsvm,one_class_qsvm,ae
      seed: range(5)
