"""What examples may be for besides classification: regression, generation and anomaly detection."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd

from qtorch.data.examples import Examples
from qtorch.data.labels import Label, class_indices, find_classes, is_background, sorted_labels
from qtorch.data.selection.events import Events
from qtorch.data.splits import split_rows

Purpose = Literal["classification", "regression", "generation", "anomalies"]

WITHOUT_CLASSES: tuple[Purpose, ...] = ("regression", "generation")

_JUDGED_ROWS = 4000
_LABEL = re.compile(r"(?i)y|class|.*(label|target|truth|signal|anomal|outlier|background).*|(is_?)?(sig|bkg)")


def anomaly_classes(
    labels: np.ndarray, chosen: Sequence[Label] | None = None, positive: Label | None = None
) -> list[Label]:
    """The background's label, followed by those of any signals. A `chosen` order begins with the first."""
    found = sorted_labels(labels)
    if len(found) == 1:
        return found
    classes = find_classes(labels, chosen, positive)
    if chosen is not None or len(classes) == 2:
        return classes
    if len(named := [label for label in classes if is_background(label)]) != 1:
        raise ValueError(f"Which of {classes} is the background? List it first in data.classes.")
    return [*named, *(label for label in classes if label not in named)]


def as_background(examples: Examples, label: Label = 0) -> Examples:
    """The `examples`, which get this `label` if they have none."""
    if examples.labels is not None:
        return examples
    return replace(examples, labels=np.full(len(examples), label, object if isinstance(label, str) else int))


def refuse_unnamed_label(table: Events, features: Sequence[str]) -> None:
    """Raise a ValueError if a feature looks like the truth, which a detector would score as an anomaly."""
    for name in filter(_LABEL.fullmatch, features):
        if len(pd.unique(table.measured(name))) == 2:
            raise ValueError(
                f"The column {name!r} looks like a label, which would give away the anomalies. Name it with "
                f"data.label={name}, leave it out with data.exclude=[{name}], or list data.features."
            )


def split_background(
    pool: Examples, background: Label, fractions: tuple[float, float], test: Examples | None, seed: int
) -> list[np.ndarray]:
    """As `split_rows`, with the background split as if it were alone. Only the test gets any signal."""
    assert pool.labels is not None
    is_signal = class_indices(pool.labels, [background]) != 0
    if is_signal.all():
        raise ValueError(f"There is no row of the background, class {background!r}, to train on.")
    rows = np.flatnonzero(~is_signal)
    training, validation, tested = (
        rows[part] for part in split_rows(pool.take(rows), *fractions, test, seed)
    )
    return [training, validation, np.union1d(tested, np.flatnonzero(is_signal))]


def read_targets(
    table: Events, targets: Sequence[str], errors: Sequence[str], required: bool
) -> tuple[np.ndarray | None, np.ndarray | None]:
    """The `targets` and their `errors`, each (rows, targets), if the table has them.

    Unless they are `required`, as in training, a value may be missing. It is then NaN.
    """
    found: list[np.ndarray | None] = []
    for names in (targets, errors):
        if not names or not all(name in table for name in names):
            found.append(None)
            continue
        columns = {name: table.measured(name).astype(float) for name in names}
        for name, values in columns.items() if required else ():
            require_complete(table, name, values)
            if names is errors:
                table.refuse(name, values <= 0, "that an error cannot have, since it must be above zero")
        found.append(np.column_stack(list(columns.values())))
    return found[0], found[1]


def require_complete(table: Events, name: str, values: np.ndarray) -> None:
    """Refuse a column (rows,) that a model must reproduce if it has gaps, as no stand-in would be right."""
    if (is_bad := ~(np.abs(values) <= np.finfo(np.float32).max)).any():
        raise ValueError(
            f"{name!r} is missing or infinite in {is_bad.sum():,} row(s), first in "
            f"{table.place(int(is_bad.argmax()))}. Correct them, or leave them out with "
            f"data.cut='abs({name}) < 1e30'."
        )


@np.errstate(invalid="ignore", divide="ignore")  # A constant has no correlation.
def refuse_copies_of_targets(table: Events, features: Sequence[str], targets: Sequence[str]) -> None:
    """Raise a ValueError if one of the `features` is a target itself, perhaps in another unit."""
    step = 1 + len(table) // _JUDGED_ROWS
    columns = pd.DataFrame(
        {name: table.measured(name)[::step] for name in (*features, *targets)}, dtype=float
    )
    for target in targets:
        is_copy = columns[list(features)].corrwith(columns[target]).abs() > 1 - 1e-9
        if copies := list(is_copy.index[is_copy]):
            raise ValueError(
                f"The column {copies[0]!r} repeats the target {target!r}. Leave it out with "
                f"data.exclude=[{','.join(copies)}], or list the features that you want in data.features."
            )
