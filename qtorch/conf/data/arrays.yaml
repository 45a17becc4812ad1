# Inputs x, labels y and optional weights in an .npz file, or given to qtorch.train as data=(x, y).
defaults:
  - shared/split@_here_
  - _self_

_target_: qtorch.data.arrays.ArrayData
