# LHCb's b and anti-b jets. Without a path, a generated sample.
defaults:
  - shared/split@_here_
  - shared/download@_here_
  - shared/table_format@_here_
  - shared/selection@_here_
  - _self_

_target_: qtorch.data.JetData
feature_set: complete  # 16 features. Or muon, which has 4 and keeps only the jets with a muon.
