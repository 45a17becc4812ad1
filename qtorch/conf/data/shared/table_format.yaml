tree: null  # Needed if a ROOT or HDF5 file has several that fit.
encoding: utf-8  # Of a text file without a byte-order mark.
decimal_comma: false  # Needed only if no number in the file shows that 1,234 is not a thousand.
header: true  # False names the columns of a text file 0, 1, …, which need backticks in an expression.
