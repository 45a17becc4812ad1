"""The rule for missing values: each becomes a placeholder just below its feature's range in training.

A network can then tell it from every measured value, and no row is lost.
"""

from collections.abc import Sequence

import numpy as np

_FITTING_ROWS = 100_000


def blanked(values: np.ndarray, missing: Sequence[float]) -> np.ndarray:
    """`values` (rows,), with NaN in place of the numbers that were declared `missing`."""
    for placeholder in missing if values.dtype != bool else ():
        if (is_missing := values == placeholder).any():
            values = np.where(is_missing, np.nan, values)
    return values


def fit_placeholders(inputs: np.ndarray) -> np.ndarray:
    """For each feature of `inputs` (rows, features), its least value minus its standard deviation."""
    rows = np.ma.masked_invalid(inputs[:: 1 + len(inputs) // _FITTING_ROWS].astype(float))
    spread = rows.std(axis=0).filled(0)
    placeholders = rows.min(axis=0).filled(0) - np.where(spread > 0, spread, 1)
    return placeholders.clip(np.finfo(np.float32).min).astype(np.float32)


def fill(inputs: np.ndarray, placeholders: np.ndarray) -> None:
    """Replace each NaN of `inputs` (rows, features), in place."""
    if len(inputs) and np.isnan(inputs.min()):
        np.copyto(inputs, placeholders, where=np.isnan(inputs))
