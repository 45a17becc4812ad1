"""Dividing examples so that each part keeps the proportions of the classes, and none leaks into another."""

import logging

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

from qtorch.data.examples import Examples

log = logging.getLogger(__name__)

_DISTINCT_SHARE = 0.95  # Below this the features are coarse, and equal rows need not be the same event.


def split_off(examples: Examples, count: int, seed: int) -> tuple[Examples, Examples]:
    """The examples that remain, and `count` drawn at random. Both keep their order."""
    try:
        parts = train_test_split(
            np.arange(len(examples)), test_size=count, stratify=examples.labels, random_state=seed
        )
    except ValueError as error:
        raise ValueError(
            f"Cannot draw {count} of {len(examples):,} examples and keep every class on both sides: "
            f"there are too few. The classes have {pd.Series(examples.labels).value_counts().to_dict()}."
        ) from error
    remaining, drawn = (examples.take(np.sort(rows)) for rows in parts)
    return remaining, drawn


def at_most(examples: Examples, count: int | None, seed: int) -> Examples:
    """A random `count` of the examples, in order. With one seed, a smaller draw is part of a larger one."""
    if count is None or count >= len(examples):
        return examples
    shuffled = pd.Series(examples.labels).sample(frac=1, random_state=seed)
    by_class = shuffled.groupby(shuffled)
    # Each class is spread evenly along the queue, with one of each at the front.
    queue = (by_class.cumcount() / by_class.transform("size")).sort_values(kind="stable")
    return examples.take(np.sort(queue.index[:count]))


def without_test_rows(pool: Examples, test: Examples) -> Examples:
    """`pool` without the examples that are also in `test`. Files too large for memory are not compared."""
    if not (pool.fits_in_memory and test.fits_in_memory):
        return pool
    own, others = _fingerprints(pool), _fingerprints(test)
    shared = own.isin(others).to_numpy()
    if not shared.any() or own.nunique() < _DISTINCT_SHARE * len(own):
        return pool
    if shared.all():
        raise ValueError("Every row of data.path is also in data.test_path, which leaves none to train on.")
    log.warning("%d rows are also in data.test_path, so they are left out of training.", shared.sum())
    return pool.take(np.flatnonzero(~shared))


def _fingerprints(examples: Examples) -> pd.Series:
    return pd.Series([hash(row.tobytes()) for row in np.asarray(examples.inputs)])
