"""Judging from the values alone whether one column gives away the label or the event weight."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeClassifier

from qtorch.data.copies import fingerprints
from qtorch.data.labels import MAX_CLASSES

_JUDGED_ROWS = 4000
_LEAST_ROWS = 30
_LEAST_CLASS_ROWS = 6
_MOST_LEAVES = 32
_MOST_CODES = 100
# A measured quantity seldom separates as well as the first. A code with a few slips is still a code.
_ERROR_OF_QUANTITY, _ERROR_OF_CODE = 0.02, 0.06
_CORRELATION = 0.95


class Truth(NamedTuple):
    """The class numbers (rows,) and any weights (rows,) that a model must not get as an input."""

    classes: np.ndarray
    weights: np.ndarray | None

    def given_by(self, values: np.ndarray) -> str | None:
        """Which of the label and the weight `values` (rows,) all but give, if any. NaN is a value too."""
        if _predicts(values, self.classes):
            return "the label"
        if self.weights is None:
            return None
        # Weights are often scaled class by class, so each class is judged alone.
        for rows in (self.classes == each for each in np.unique(self.classes)):
            own, weights = values[rows], self.weights[rows]
            if _follows(own, weights) or _follows(abs(own), abs(weights)) or _predicts(own, weights < 0):
                return "the weight"
        return None


@np.errstate(over="ignore", invalid="ignore")  # Infinite values have not been replaced yet.
def sample_rows(columns: Sequence[np.ndarray], labels: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """The positions of a few thousand rows in order, drawn equally from the classes, and their classes.

    Copies are left out, since a tree would recognise a noisy value that it has seen before.
    """
    classes = np.zeros(len(columns[0]), int) if labels is None else pd.factorize(labels)[0]
    if (count := classes.max() + 1) > MAX_CLASSES:
        classes, count = np.zeros_like(classes), 1
    random, chosen = np.random.default_rng(0), []
    for members in (np.flatnonzero(classes == each) for each in range(count)):
        chosen.append(random.choice(members, min(len(members), _JUDGED_ROWS // count), replace=False))
    rows = np.sort(np.concatenate(chosen))
    # Truth codes repeat by nature, and rows that hold nothing else must stay.
    if any(len(pd.unique(each[rows])) > _LEAST_ROWS or (each[rows] % 1 > 0).any() for each in columns):
        marks = fingerprints(np.column_stack([classes[rows], *(each[rows] for each in columns)]))
        rows = rows[~pd.Series(marks).duplicated()]
    return rows, classes[rows]


def _predicts(values: np.ndarray, classes: np.ndarray) -> bool:
    """Whether a small tree on `values` alone gets nearly all unseen rows of each class right."""
    counts = np.bincount(classes := classes.astype(int))
    if len(values) < _LEAST_ROWS or (counts >= _LEAST_CLASS_ROWS).sum() < 2:
        return False
    # Ranks, because the tree works in single precision.
    ranks = pd.Series(values).rank(method="dense", na_option="top").to_numpy(np.float32)
    is_code = ranks.max() <= _MOST_CODES and not (values % 1 > 0).any()
    is_even = pd.Series(classes).groupby(classes).cumcount().to_numpy() % 2 == 0
    weights, error = 1 / counts[classes] / np.count_nonzero(counts), 1 / len(values)
    limit = _ERROR_OF_CODE if is_code else _ERROR_OF_QUANTITY
    for half in (is_even, ~is_even):
        tree = DecisionTreeClassifier(max_leaf_nodes=max(_MOST_LEAVES, 2 * len(counts)), random_state=0)
        tree.fit(ranks[half, None], classes[half], weights[half])
        error += weights[~half] @ (tree.predict(ranks[~half, None]) != classes[~half])
        if error > limit:
            return False
    return True


def _follows(values: np.ndarray, weights: np.ndarray) -> bool:
    """Whether `values` rise or fall with the `weights`, by Spearman's correlation."""
    ranks = pd.DataFrame({"values": values, "weights": weights}).dropna().rank()
    if len(ranks) < _LEAST_ROWS or (ranks.nunique() < 2).any():
        return False
    return bool(abs(ranks["values"].corr(ranks["weights"])) >= _CORRELATION)
