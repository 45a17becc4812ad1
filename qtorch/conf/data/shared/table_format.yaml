tree: null  # Needed if a ROOT file has several.
encoding: utf-8
decimal_comma: false  # Needed only if no number in the file shows that 1,234 is not a thousand.
