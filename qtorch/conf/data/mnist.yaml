# MNIST, from a folder of IDX files or by download.
defaults:
  - shared/split@_here_
  - shared/download@_here_
  - _self_

_target_: qtorch.data.MNISTData
