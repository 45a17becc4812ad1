# The classical twin of qgnn: the same network and about as many parameters, without the circuits.
defaults:
  - override /data@_global_.data: trackml

_target_: qtorch.models.EdgeClassifier
network:
  _target_: qtorch.nn.SegmentGNN
  hidden: 16
  rounds: 3
  block:
    _target_: qtorch.nn.ClassicalBlock
    _partial_: true
    hidden: 27
