"""Finding the columns of a table that a model should not learn from."""

import logging
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from qtorch.data.leaks import Truth, sample_rows
from qtorch.data.readers.table import column_key
from qtorch.data.selection.events import Events

log = logging.getLogger(__name__)

_IDENTIFIER = re.compile(
    r"(event|evt|run|lumi|lumi_?block|luminosity_?block|entry|row|jet|sample|file)"
    r"[_ ]?(id|idx|index|no|nr|num|number)"
    r"|id|idx|uid|index|event|evt|run|lumi|lumiblock|luminosityblock|entry|row|unnamed.*|__index_level_\d+__"
)
_NAMED_NUMBER = re.compile(r".*([_ .](?i:id|idx|index|key|uid)|[a-z](Id|ID|Idx|Index|Key)|(?i:barcode))")
_WEIGHT = re.compile(r".*(weights?|wgt)([_ .].*)?")
_LEAST_ROWS = 30  # In fewer, a pattern may be chance.
_MOST_CATEGORIES = 100  # A whole number with more values is no particle type or layer.
_MOST_LISTED = 4
_REPEATS_LABEL = "a copy of the label"


class Column(NamedTuple):
    """A column's `name`, all its `values` (N,), and those (rows,) in the rows that `Truth` describes."""

    name: str
    values: np.ndarray
    sample: np.ndarray


def is_identifier(name: str) -> bool:
    """Whether a column is named like an event or run number."""
    return bool(_IDENTIFIER.fullmatch(column_key(name).rpartition(".")[2]))


def choose_features(
    events: Events,
    candidates: Sequence[str],
    labels: np.ndarray | None,
    rows: np.ndarray | slice = slice(None),
) -> list[str]:
    """The usable `candidates`, sorted so that the order of the columns does not matter.

    With `labels`, it raises a ValueError if one of them all but gives the label or the weight. Without,
    it may judge by some of the `rows` alone.
    """
    left_out = {reason: list(names) for reason, names in events.unread.items()}
    named: list[str] = []
    for name in sorted(candidates, key=column_key):
        fault = _fault_of_name(name) if events.is_numeric(name) else "not numbers"
        (left_out.setdefault(fault, []) if fault else named).append(name)
    columns, truth = _sampled({name: events.measured(name)[rows] for name in named}, labels, events.weights)
    usable = []
    for column in columns:
        if fault := _fault_of_values(column, truth):
            left_out.setdefault(fault, []).append(column.name)
        else:
            usable.append(column)
    _log_left_out(left_out)
    if not usable:
        raise ValueError(
            f"{events.title} has no column of numbers to learn from. List some in data.features. "
            "Lists of particles take data=particles."
        )
    _refuse_leaks(usable, truth)
    for column in usable:
        _question(column, truth)
    return [column.name for column in usable]


def check_features(
    features: Mapping[str, np.ndarray], labels: np.ndarray | None, weights: np.ndarray | None, remedy: str
) -> None:
    """Refuse a chosen feature (N,) that is a copy of the label, and warn of other doubtful ones."""
    columns, truth = _sampled(features, labels, weights)
    for column in columns:
        fault = _fault_of_name(column.name) or _fault_of_values(column, truth)
        if fault == _REPEATS_LABEL:
            raise ValueError(f"The feature {column.name!r} repeats the label. {remedy}")
        if fault:
            log.warning("The feature %r is %s.", column.name, fault)
        elif leak := truth.given_by(column.sample):
            log.warning("The feature %r all but gives %s. Is it known for real data?", column.name, leak)
        else:
            _question(column, truth)


def _sampled(
    values: Mapping[str, np.ndarray], labels: np.ndarray | None, weights: np.ndarray | None
) -> tuple[list[Column], Truth]:
    if not values:
        return [], Truth(np.zeros(0, int), None)
    rows, classes = sample_rows(list(values.values()), labels)
    columns = [Column(name, each, each[rows].astype(float)) for name, each in values.items()]
    for column in columns:
        column.sample[np.isinf(column.sample)] = np.nan
    return columns, Truth(classes, None if weights is None or labels is None else weights[rows])


def _refuse_leaks(columns: Sequence[Column], truth: Truth) -> None:
    leaks = {column.name: leak for column in columns if (leak := truth.given_by(column.sample))}
    if leaks:
        found = ", and ".join(
            f"{name!r} all but gives {leak}" for name, leak in list(leaks.items())[:_MOST_LISTED]
        )
        raise ValueError(
            f"The column {found}. A model would learn that and not the physics. Leave it out with "
            f"data.exclude=[{','.join(leaks)}], or list the features that you want in data.features."
        )


def _log_left_out(left_out: Mapping[str, Sequence[str]]) -> None:
    groups = [
        f"{len(names):,} {reason} ({', '.join(map(repr, names[:_MOST_LISTED]))}"
        f"{', …' if len(names) > _MOST_LISTED else ''})"
        for reason, names in left_out.items()
        if names
    ]
    if groups:
        log.warning("Columns that are no features: %s.", "; ".join(groups))


def _fault_of_name(name: str) -> str | None:
    if is_identifier(name):
        return "named like an identifier"
    if _WEIGHT.fullmatch(column_key(name)):
        return "named like an event weight, which data.weight would apply"
    return None


@np.errstate(over="ignore")  # A value beyond single precision is refused later, with its place.
def _fault_of_values(column: Column, truth: Truth) -> str | None:
    name, values, sample = column
    if _is_constant(sample.astype(np.float32)):  # Only then are all rows worth a look.
        if _is_constant(values):
            return "constant"
        if _is_constant(values.astype(np.float32)):
            return "constant in single precision"
    if len(sample) < _LEAST_ROWS or np.isnan(sample).any():
        return None
    lowest, highest = _ranges(sample, truth.classes)
    if (lowest == highest).all() and len(set(lowest)) > 1 and 2 * len(lowest) < len(sample):
        # Such as one column of a one-hot code.
        return _REPEATS_LABEL if len(set(lowest)) == len(lowest) else "set by the label alone"
    if (sample % 1).any():
        return None
    distinct = len(pd.unique(sample))
    is_code = len(lowest) > 1 and distinct <= min(_MOST_CATEGORIES, len(sample) / 10)
    if is_code and pd.Series(truth.classes).groupby(sample).nunique().max() == 1:
        return "a code of the label"
    if distinct == len(sample) and (_is_ordered(sample) or np.ptp(sample) < 2 * len(values)):
        return "numbering the rows"
    if distinct > min(_MOST_CATEGORIES, len(sample) / 2) and _NAMED_NUMBER.fullmatch(name):
        return "named like an identifier"
    return None


def _question(column: Column, truth: Truth) -> None:
    """Warn of what could be a leak, but could also be physics."""
    name, _, sample = column
    lowest, highest = _ranges(sample, truth.classes)
    if len(lowest) > 1 and (highest[:-1] < lowest[1:]).all():
        log.warning(
            "The feature %r alone separates the classes perfectly. Does it come from the label?", name
        )
    elif len(sample) >= _LEAST_ROWS and not (sample % 1).any():
        distinct = len(pd.unique(sample))
        if distinct == len(sample):
            log.warning("The feature %r has a different whole number in each row. Is it an identifier?", name)
        elif distinct >= _LEAST_ROWS and _is_ordered(sample):
            log.warning(
                "The feature %r is a whole number that the rows are sorted by. Is it an identifier?", name
            )


def _is_constant(values: np.ndarray) -> bool:
    return bool((values == values[0]).all() or np.isnan(values).all())


def _ranges(values: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """(2, classes): the least and the greatest value in each class, in order of the least."""
    return pd.Series(values).groupby(classes).agg(["min", "max"]).sort_values("min").to_numpy().T


def _is_ordered(values: np.ndarray) -> bool:
    steps = np.diff(values)
    return bool((steps >= 0).all() or (steps <= 0).all())
