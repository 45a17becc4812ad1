weight: null  # A column or an expression of event weights.
cut: null  # Such as (MET > 20) & (nJet >= 1).
exclude: null  # Columns that are no features, such as [pdg,HLT_*].
missing: null  # Numbers that stand for a missing value, such as -999.
spectators: null  # Columns that the report may use and the model does not see, such as [mbb].
folds: null  # For cross-validation.
fold_by: null  # A column such as the event number. Null is a fingerprint of the features.
