"""How release 0.2.0 chose features and split examples. A run that it began must go on with the same ones.

Its saved progress holds neither, so these rules must never change.
"""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from qtorch.data.copies import snapped
from qtorch.data.examples import Examples
from qtorch.data.readers.table import column_key
from qtorch.data.selection.events import Events
from qtorch.data.splits import draw, strata_of

_NO_FEATURE = re.compile(
    r"(event|evt|run|lumi|lumi_?block|luminosity_?block|entry|row|jet|sample|file)"
    r"[_ ]?(id|idx|index|no|nr|num|number)"
    r"|id|idx|uid|index|event|evt|run|lumi|luminosityblock|entry|row|unnamed.*|__index_level_\d+__"
    r"|(event|evt|mc|gen|sample|total)?[_ ]?(weights?|wgt)"
)
_NAMED_NUMBER = re.compile(r".*([_ .](?i:id|idx|index|key|uid)|[a-z](Id|ID|Idx|Index|Key)|(?i:barcode))")


def choose_features(events: Events, candidates: Sequence[str], labels: np.ndarray | None) -> list[str]:
    """The `candidates` that hold numbers, except constants, identifiers and what the label alone sets."""
    return [
        name
        for name in sorted(candidates, key=column_key)
        if events.is_numeric(name)
        and not _NO_FEATURE.fullmatch(column_key(name))
        and _is_usable(name, events.measured(name).astype(float), labels)
    ]


def split_rows(
    pool: Examples, validation_fraction: float, test_fraction: float, test: Examples | None, seed: int
) -> list[np.ndarray]:
    """As `splits.split_rows`, but training leaves out copies of test rows and rows of negative weight."""
    strata, is_free, is_test = strata_of(pool), np.ones(len(pool), bool), np.zeros(len(pool), bool)
    least = int(strata.max()) + 1
    if test is None:
        is_test = draw(pool, strata, is_free, max(least, round(test_fraction * len(pool))), seed)
        is_free, test = ~is_test, pool.take(np.flatnonzero(is_test))
    rest = pool.take(rows := np.flatnonzero(is_free))
    if rest.fits_in_memory and test.fits_in_memory:
        is_free[rows] = ~_is_tested(
            *(np.asarray(each.inputs).reshape(len(each), -1) for each in (rest, test))
        )
    if pool.weights is not None:
        is_free &= pool.weights > 0
    is_validation = draw(pool, strata, is_free, max(least, round(validation_fraction * len(pool))), seed)
    return [np.flatnonzero(part) for part in (is_free & ~is_validation, is_validation, is_test)]


def _is_usable(name: str, values: np.ndarray, labels: np.ndarray | None) -> bool:
    if np.float32(values.min()) == np.float32(values.max()):
        return False
    if len(values) < 30:
        return True
    kinds = pd.Series(values).groupby(labels).nunique()
    if (kinds == 1).all() and 2 * len(kinds) < len(values):
        return False
    if (values % 1).any():
        return True
    distinct, steps = len(pd.unique(values)), np.diff(values)
    if distinct == len(values) and ((steps > 0).all() or (steps < 0).all() or np.ptp(values) < 2 * distinct):
        return False
    return not (distinct > min(100, len(values) / 2) and _NAMED_NUMBER.fullmatch(name))


def _is_tested(rows: np.ndarray, tested: np.ndarray) -> np.ndarray:
    """Which `rows` (N, features) equal a `tested` one, unless they are placeholders or repeat by chance."""
    own = pd.DataFrame(snapped(rows, tested))
    marks, tested_marks = (
        pd.util.hash_pandas_object(each, index=False) for each in (own, pd.DataFrame(tested))
    )
    distinct = own[~marks.duplicated()]
    is_continuous = (distinct.nunique() > max(100, len(distinct) / 2)) & (distinct % 1).any()
    if len(distinct) < 0.95 * len(own) and not is_continuous.any():
        return np.zeros(len(own), bool)
    is_common = marks.map(marks.value_counts()).to_numpy() > max(10, len(own) / 100)
    variety = 1 + (np.diff(np.sort(own.to_numpy()), axis=1) != 0).sum(axis=1)
    return marks.isin(tested_marks).to_numpy() & ~is_common & (variety >= min(3, own.shape[1]))
