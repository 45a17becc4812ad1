# @package _global_
# Particle clouds, by a circuit that takes a mean over all pairs of particles.
defaults:
  - _self_
  - override /data: particles

tuned: {lr: 0.02, steps: 1000}

model:
  _target_: qtorch.models.Classifier
  network: {_target_: qtorch.nn.QCGNN, _partial_: true}
  loss: cross_entropy  # Or square.
  keep_best: true  # End with the weights of the lowest validation loss.
  particles: 8  # So many of the hardest enter the circuit. The others count only in the cloud's summary.
  wires: 3  # Besides those that hold a particle's index.
  uploads: 2
  hidden: [16]  # The dense layers behind the circuit.
  backend: ${backend}
