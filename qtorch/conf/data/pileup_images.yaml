# W and QCD jets, as 32×32 images in HDF5. Without a path, a generated sample.
defaults:
  - shared/split@_here_
  - shared/download@_here_
  - _self_

_target_: qtorch.data.PileupData
kind: images
pileup: true  # Chooses the sample, or the files to download.
