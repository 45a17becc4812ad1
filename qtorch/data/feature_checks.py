"""Finding the columns of a table that a model should not learn from."""

import logging
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from qtorch.data.csv_files import column_key
from qtorch.data.table_files import Table

log = logging.getLogger(__name__)

_IDENTIFIER = re.compile(
    r"(event|evt|run|lumi|lumi_?block|luminosity_?block|entry|row|jet|sample|file)"
    r"[_ ]?(id|idx|index|no|nr|num|number)"
    r"|id|idx|uid|index|event|evt|run|lumi|luminosityblock|entry|row|unnamed.*|__index_level_\d+__"
)
_WEIGHT = re.compile(r"(event|evt|mc|gen|sample|total)?[_ ]?(weights?|wgt)")
_LEAST_ROWS = 30  # In fewer, a pattern may be chance.
_REPEATS_LABEL = "repeats the label"


def choose_features(table: Table, candidates: Sequence[str], labels: np.ndarray) -> list[str]:
    """The usable `candidates`, sorted so that the order of the columns does not matter."""
    features = []
    for name in sorted(candidates, key=column_key):
        if fault := _fault(table, name, labels):
            log.warning("Column %r %s, so it is not a feature.", name, fault)
        else:
            features.append(name)
            _question(name, table.numbers(name), labels)
    if not features:
        raise ValueError(f"{table.path} has no column of numbers to learn from.")
    return features


def check_features(table: Table, features: Sequence[str], labels: np.ndarray) -> None:
    """Refuse a copy of the label among chosen `features`, and warn of the other doubtful ones."""
    for name in features:
        values, fault = table.numbers(name), _fault(table, name, labels)
        if fault == _REPEATS_LABEL:
            raise ValueError(f"The feature {name!r} repeats the label. Remove it from data.features.")
        if fault:
            log.warning("The feature %r %s.", name, fault)
        else:
            _question(name, values, labels)


def _fault(table: Table, name: str, labels: np.ndarray) -> str | None:
    if not table.is_numeric(name):
        return "does not hold numbers"
    if _IDENTIFIER.fullmatch(column_key(name)):
        return "is named like an identifier"
    if _WEIGHT.fullmatch(column_key(name)):
        return f"is named like an event weight (to use it as one, set data.weight={name})"
    values = pd.Series(table.numbers(name))
    distinct = values.nunique()
    if distinct == 1:
        return "is constant"
    if len(values) < _LEAST_ROWS:
        return None
    if distinct == len(pd.unique(labels)) and (values.groupby(labels).nunique() == 1).all():
        return _REPEATS_LABEL
    ordered = values.is_monotonic_increasing or values.is_monotonic_decreasing
    if _all_different_integers(values) and (ordered or np.ptp(values) < 2 * len(values)):
        return "numbers the rows, like an identifier"
    return None


def _question(name: str, values: np.ndarray, labels: np.ndarray) -> None:
    """Warn of what could be a leak, but could also be physics."""
    if len(values) < _LEAST_ROWS:
        return
    ranges = pd.Series(values).groupby(labels).agg(["min", "max"]).sort_values("min").to_numpy()
    if len(ranges) > 1 and (ranges[:-1, 1] < ranges[1:, 0]).all():
        log.warning(
            "The feature %r alone separates the classes perfectly. Does it come from the label?", name
        )
    elif _all_different_integers(pd.Series(values)):
        log.warning("The feature %r has a different whole number in each row. Is it an identifier?", name)


def _all_different_integers(values: pd.Series) -> bool:
    return bool((values % 1 == 0).all() and values.is_unique)
