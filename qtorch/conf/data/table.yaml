# Your own CSV file, Parquet file or ROOT tree.
defaults:
  - shared/split@_here_
  - shared/table_format@_here_
  - _self_

_target_: qtorch.data.TableData
label: null  # The column of class labels. Required.
features: null  # By default, every column of numbers but constants, identifiers and copies of the label.
weight: null  # A column of event weights.
identifiers: null  # Columns to copy to the predictions. By default, all that have no other use.
