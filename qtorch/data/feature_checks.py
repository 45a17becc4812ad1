"""Finding the columns of a table that a model should not learn from."""

import logging
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from qtorch.data.readers.table import Table
from qtorch.data.readers.text import column_key

log = logging.getLogger(__name__)

_IDENTIFIER = re.compile(
    r"(event|evt|run|lumi|lumi_?block|luminosity_?block|entry|row|jet|sample|file)"
    r"[_ ]?(id|idx|index|no|nr|num|number)"
    r"|id|idx|uid|index|event|evt|run|lumi|luminosityblock|entry|row|unnamed.*|__index_level_\d+__"
)
_NAMED_NUMBER = re.compile(r".*([_ .](?i:id|idx|index|key|uid)|[a-z](Id|ID|Idx|Index|Key)|(?i:barcode))")
_WEIGHT = re.compile(r"(event|evt|mc|gen|sample|total)?[_ ]?(weights?|wgt)")
_LEAST_ROWS = 30  # In fewer, a pattern may be chance.
_MOST_CATEGORIES = 100  # A whole number with more values is no particle type or layer.
_NEARLY_ALL = 0.95
_REPEATS_LABEL = "repeats the label"


def choose_features(table: Table, candidates: Sequence[str], labels: np.ndarray) -> list[str]:
    """The usable `candidates`, sorted so that the order of the columns does not matter."""
    features, labels = [], pd.factorize(labels)[0]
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
    """`check_feature` for each of the chosen `features`."""
    labels = pd.factorize(labels)[0]
    for name in features:
        check_feature(name, table.numbers(name), labels, "Remove it from data.features.")


def check_feature(name: str, values: np.ndarray, labels: np.ndarray, remedy: str) -> None:
    """Refuse `values` (rows,) that are a copy of the label, and warn of other doubtful ones."""
    fault = _fault_of_name(name) or _fault_of_values(name, values, labels)
    if fault == _REPEATS_LABEL:
        raise ValueError(f"The feature {name!r} repeats the label. {remedy}")
    if fault:
        log.warning("The feature %r %s.", name, fault)
    else:
        _question(name, values, labels)


def _fault(table: Table, name: str, labels: np.ndarray) -> str | None:
    if not table.is_numeric(name):
        return "does not hold numbers"
    return _fault_of_name(name) or _fault_of_values(name, table.numbers(name), labels)


def _fault_of_name(name: str) -> str | None:
    if _IDENTIFIER.fullmatch(column_key(name)):
        return "is named like an identifier"
    if _WEIGHT.fullmatch(column_key(name)):
        return f"is named like an event weight (to use it as one, set data.weight={name})"
    return None


def _fault_of_values(name: str, values: np.ndarray, labels: np.ndarray) -> str | None:
    if values.min() == values.max():
        return "is constant"
    if np.float32(values.min()) == np.float32(values.max()):
        return "is constant in single precision (subtract its mean to use it)"
    if len(values) < _LEAST_ROWS:
        return None
    lowest, highest = _ranges(values, labels)
    if (lowest == highest).all() and 2 * len(lowest) < len(values):
        # Such as one column of a one-hot code.
        return _REPEATS_LABEL if len(set(lowest)) == len(lowest) else "follows from the label alone"
    if (values % 1).any():
        return None
    distinct = len(pd.unique(values))
    if distinct == len(values) and (_is_ordered(values) or np.ptp(values) < 2 * len(values)):
        return "numbers the rows, like an identifier"
    if distinct > min(_MOST_CATEGORIES, len(values) / 2) and _NAMED_NUMBER.fullmatch(name):
        return "is named like an identifier"
    return None


def _question(name: str, values: np.ndarray, labels: np.ndarray) -> None:
    """Warn of what could be a leak, but could also be physics."""
    lowest, highest = _ranges(values, labels)
    if len(lowest) > 1 and (highest[:-1] < lowest[1:]).all():
        log.warning(
            "The feature %r alone separates the classes perfectly. Does it come from the label?", name
        )
    elif len(values) >= _LEAST_ROWS and _nearly_repeats(values, labels):
        log.warning("The feature %r gives the class in nearly every row. Does it come from the label?", name)
    elif len(values) >= _LEAST_ROWS and not (values % 1).any():
        distinct = len(pd.unique(values))
        if distinct == len(values):
            log.warning("The feature %r has a different whole number in each row. Is it an identifier?", name)
        elif distinct >= _LEAST_ROWS and _is_ordered(values):
            log.warning(
                "The feature %r is a whole number that the rows are sorted by. Is it an identifier?", name
            )


def _nearly_repeats(values: np.ndarray, labels: np.ndarray) -> bool:
    """Whether each class has a value of its own, in all but a few of its rows."""
    usual = pd.Series(values).groupby(labels).transform("median")
    shares = (usual == values).groupby(labels).mean()
    return usual.nunique() == len(shares) > 1 and shares.min() >= _NEARLY_ALL


def _ranges(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """(2, classes): the least and the greatest value in each class, in order of the least."""
    return pd.Series(values).groupby(labels).agg(["min", "max"]).sort_values("min").to_numpy().T


def _is_ordered(values: np.ndarray) -> bool:
    steps = np.diff(values)
    return bool((steps >= 0).all() or (steps <= 0).all())
