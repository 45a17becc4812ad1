# Message passing on hit graphs, with a row of tree tensor networks in every edge network.
defaults:
  - override /data@_global_.data: trackml

_target_: qtorch.models.EdgeClassifier
network:
  _target_: qtorch.nn.SegmentGNN
  hidden: 16
  rounds: 3
  block:
    _target_: qtorch.nn.QuantumBlock
    _partial_: true
    circuits: 8
    wires: 4
    embedding:
      _target_: qtorch.nn.AngleEmbedding
      axis: "Y"
    ansatz:
      _target_: qtorch.nn.TTN
    backend: ${backend}
