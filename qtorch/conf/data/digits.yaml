# Scikit-learn's 8×8 digits.
defaults:
  - shared/split@_here_
  - _self_

_target_: qtorch.data.DigitsData
