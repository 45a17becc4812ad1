# Your own ROOT, Parquet, HDF5, NumPy or text files.
defaults:
  - shared/split@_here_
  - shared/table_format@_here_
  - shared/selection@_here_
  - _self_

_target_: qtorch.data.TableData
label: null  # The column of class labels in `path`.
target: null  # For a regression: the column or columns to predict.
target_error: null  # For each target, the column of its standard error.
holdout: true  # False fits a regression to all rows, as a curve is fitted, and leaves none for a test.
signal: null  # In place of path and label: a file, a glob, FILE:TREE or a list of them.
background: null
samples: null  # Or by name: {ttH: {files: ttH*.root, class: signal, cross_section: 0.5}, …}
luminosity: null  # In 1/fb, for cross-sections in pb.
features: null  # Columns or expressions. By default, every column of numbers that is fit to learn from.
identifiers: null  # Columns to copy to the predictions. By default, those that have no other use.
