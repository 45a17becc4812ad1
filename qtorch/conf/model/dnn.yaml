# @package _global_
# The classical baseline for features: a dense network.
defaults:
  - _self_
  - override /data: jets

# Some data brings defaults of its own, from conf/preset/.
tuned:
  lr: ${oc.select:preset.lr,0.01}
  steps: ${oc.select:preset.steps,2500}

trainer:
  val_check_interval: ${oc.select:preset.val_check_interval,null}

model:
  _target_: qtorch.models.Classifier
  network: {_target_: qtorch.nn.DNN, _partial_: true}
  loss: cross_entropy  # Or square.
  sparsity: 0.3  # Switches off features that carry only noise.
  keep_best: ${oc.select:preset.keep_best,true}  # End with the weights of the lowest validation loss.
  hidden: ${oc.select:preset.hidden,[64,64]}  # The widths of the hidden layers.
  dropout: 0.0
  scaling: ${oc.select:preset.scaling,auto}
