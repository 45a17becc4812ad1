# @package _global_
# The classical baseline for images: a convolutional network.
defaults:
  - _self_
  - override /data: pileup_images

# Some data brings defaults of its own, from conf/preset/.
tuned:
  lr: ${oc.select:preset.lr,0.005}
  steps: ${oc.select:preset.steps,1000}

trainer:
  val_check_interval: ${oc.select:preset.val_check_interval,null}

model:
  _target_: qtorch.models.Classifier
  network: {_target_: qtorch.nn.CNN, _partial_: true}
  loss: cross_entropy  # Or square.
  keep_best: ${oc.select:preset.keep_best,true}  # End with the weights of the lowest validation loss.
  channels: ${oc.select:preset.channels,[16,32]}  # Of each convolution, which halves the resolution.
  kernel: 5
  skip: ${oc.select:preset.skip,false}  # Whether the dense layers also get the input itself.
  hidden: ${oc.select:preset.hidden,[64]}  # The widths of the dense layers.
  dropout: ${oc.select:preset.dropout,0.2}
  scaling: ${oc.select:preset.scaling,auto}
