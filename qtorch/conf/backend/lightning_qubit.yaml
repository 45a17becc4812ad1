defaults:
  - pennylane
  - _self_

name: lightning.qubit
