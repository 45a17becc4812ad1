# @package _global_
# The classical segment classifier of HEP.TrkX.
defaults:
  - override /data: trackml

tuned: {lr: 0.005}

model:
  _target_: qtorch.models.EdgeClassifier
  network:
    _target_: qtorch.nn.PolarHepTrkX  # qtorch.nn.HepTrkX has the authors' inputs and initial weights.
    hidden: 64
    rounds: 4
    phi_sectors: ${data.phi_sectors}
    block: {_target_: qtorch.nn.TanhBlock, _partial_: true, hidden: "${..hidden}"}
