"""Class labels, however a file spells them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

Label = int | str

MAX_CLASSES = 100
TRUTH_VALUES = {"false": "0", "true": "1"}


def tidy_labels(values: Any) -> np.ndarray:
    """Whole numbers if every label is a number or a truth value, and otherwise text without padding."""
    codes, distinct = pd.factorize(np.asarray(values), use_na_sentinel=False)
    text = pd.Series([str(each).strip().replace("−", "-") for each in distinct], dtype=object)
    numbers = pd.to_numeric(text.str.lower().replace(TRUTH_VALUES), errors="coerce")
    if np.asarray(values).dtype.kind != "f" and numbers.isna().any():
        return text.to_numpy()[codes]
    if (odd := text[numbers % 1 != 0]).size:
        raise ValueError(f"A label must be a whole number or a name, but one is {odd.iloc[0]}.")
    return numbers.to_numpy(np.int64)[codes]


def find_classes(labels: np.ndarray, chosen: Sequence[Label] | None = None) -> list[Label]:
    """The `chosen` classes in their given order, or all of them in numerical or alphabetical order."""
    found = pd.unique(labels).tolist()
    found.sort(key=lambda label: (label.casefold(), label) if isinstance(label, str) else label)
    if chosen is not None and not isinstance(chosen, list | tuple):
        raise ValueError(f"data.classes must be a list such as [0,1], not {chosen!r}.")
    classes = found if chosen is None else list(dict.fromkeys(tidy_labels(chosen).tolist()))
    if missing := [label for label in classes if label not in found]:
        raise ValueError(f"data.classes names {missing}, but the labels are {found[:MAX_CLASSES]}.")
    if len(classes) < 2:
        raise ValueError(f"A classifier needs at least two classes, but there is only {classes}.")
    if len(classes) > MAX_CLASSES:
        raise ValueError(
            f"The labels have {len(classes):,} distinct values, and the limit is {MAX_CLASSES} classes. "
            "Does data.label name the right column?"
        )
    return classes


def class_indices(labels: np.ndarray, classes: Sequence[Label]) -> np.ndarray:
    """The position of each label among `classes`, or −1."""
    return pd.Index(classes).get_indexer(labels).astype(np.int64)
