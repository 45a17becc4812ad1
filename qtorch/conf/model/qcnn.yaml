# @package _global_
# A quantum convolutional network: shared two-wire blocks, and pooling that halves the wires.
defaults:
  - /embedding: auto
  - /readout: auto
  - _self_
  - override /data: digits

# Some data brings defaults of its own, from conf/preset/.
tuned:
  lr: ${oc.select:preset.lr,0.03}
  steps: ${oc.select:preset.steps,600}

model:
  _target_: ${oc.select:preset.module,qtorch.models.Classifier}
  network:
    _target_: ${oc.select:preset.network,qtorch.nn.QCNN}
    _partial_: true
  loss: ${oc.select:preset.loss,cross_entropy}  # Or square.
  keep_best: true  # End with the weights of the lowest validation loss.
  wires: ${oc.select:preset.wires,6}
  block: ${oc.select:preset.block,su4}  # Or so4, ry, or chain, which shares no angles between pairs.
  convolutions: ${oc.select:preset.convolutions,3}  # In each stage.
  initial_spread: ${oc.select:preset.initial_spread,null}
  scaling: ${oc.select:preset.scaling,auto}
  reduction: pca  # For inputs wider than the embedding. Or resize, for images.
  backend: ${backend}
