defaults:
  - pennylane
  - _self_

name: default.qubit
