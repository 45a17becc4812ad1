# Parton distributions of eight flavours, such as Qibo's 8flavours.dat. Without a path, generated curves.
defaults:
  - shared/split@_here_
  - shared/table_format@_here_
  - shared/selection@_here_
  - _self_

_target_: qtorch.data.PartonData
target: null  # Some of the flavours, such as [u,d,gluon].
holdout: false  # True keeps rows apart for validation and a test.
