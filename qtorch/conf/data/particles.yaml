# Clouds of particles, from jagged columns or padded arrays. Without files, generated toy jets.
defaults:
  - shared/split@_here_
  - shared/table_format@_here_
  - shared/selection@_here_
  - _self_

_target_: qtorch.data.ParticleData
# Each particle's pT, eta and phi, and then any others. One name stands for a collection such as Jet, or for an
# array (rows, particles, features). Null takes the file's only one.
features: null
max_particles: 256  # A row keeps at most so many of its hardest.
label: null  # The column of class labels in `path`. For an array, y by default.
signal: null  # In place of path and label: a file, a glob, FILE:TREE or a list of them.
background: null
samples: null  # Or by name: {top: {files: top*.root, class: signal, cross_section: 0.5}, …}
luminosity: null  # In 1/fb, for cross-sections in pb.
identifiers: null  # Columns to copy to the predictions. By default, those that have no other use.
