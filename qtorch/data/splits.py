"""Dividing examples so that each part keeps the proportions of the classes, and none leaks into another."""

import logging

import numpy as np
import pandas as pd
from scipy.spatial import KDTree
from sklearn.model_selection import train_test_split

from qtorch.data.examples import Examples

log = logging.getLogger(__name__)

_DISTINCT_SHARE = 0.95
_COARSE_VALUES = 100
_MAX_DECIMALS = 7
_MAX_SEARCHED_COLUMNS = 64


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
    """`pool` without copies of the examples in `test`. Files too large for memory are not compared."""
    if not (pool.fits_in_memory and test.fits_in_memory):
        return pool
    own, others = (pd.DataFrame(np.asarray(each.inputs).reshape(len(each), -1)) for each in (pool, test))
    own = _snapped(own, others)
    fingerprints, tested = (pd.util.hash_pandas_object(each, index=False) for each in (own, others))
    shared = fingerprints.isin(tested).to_numpy(copy=True)
    shared[shared] = ~_is_placeholder(own[shared], fingerprints[shared], len(own))
    if not shared.any() or _repeats_by_chance(own[~fingerprints.duplicated()], len(own)):
        return pool
    if shared.all():
        raise ValueError("Every row is also in the test set, which leaves none to train on.")
    log.warning("%d rows are copies of test rows, so they are left out of training.", shared.sum())
    return pool.take(np.flatnonzero(~shared))


def _snapped(rows: pd.DataFrame, tested: pd.DataFrame) -> pd.DataFrame:
    """`rows`, each replaced by any row of `tested` that differs only in having more or fewer decimals."""

    def decimals(table: pd.DataFrame) -> np.ndarray:
        sample = table[:1000].to_numpy()
        rounded = (sample.astype(float).round(count).astype(sample.dtype) for count in range(_MAX_DECIMALS))
        exact = [*((each == sample).all(0) for each in rounded), np.ones(table.shape[1], bool)]
        return np.argmax(exact, axis=0)

    fewest, most = np.sort([decimals(rows), decimals(tested)], axis=0)
    # Whole numbers in a short table may be chance, and say nothing of its precision.
    is_rounded = (fewest > 0) & (fewest < most)
    if not is_rounded.any() or rows.shape[1] > _MAX_SEARCHED_COLUMNS:
        return rows
    # Half a unit in the last decimal, and the rounding to single precision that followed.
    tolerance = is_rounded * 0.5 * 10.0**-fewest + 2.0**-22 * tested.abs().max().to_numpy(float) + 1e-30
    search = KDTree(tested.to_numpy(float) / tolerance)
    distance, nearest = search.query(rows.to_numpy(float) / tolerance, p=np.inf, distance_upper_bound=1.0)
    snapped, found = rows.to_numpy(copy=True), np.isfinite(distance)
    snapped[found] = tested.to_numpy()[nearest[found]]
    return pd.DataFrame(snapped)


def _is_placeholder(rows: pd.DataFrame, fingerprints: pd.Series, total: int) -> np.ndarray:
    """Rows that events share for a reason, such as the zeros of an empty jet. Models must see them."""
    values = 1 + (np.diff(np.sort(rows.to_numpy()), axis=1) != 0).sum(axis=1)
    is_common = fingerprints.map(fingerprints.value_counts()).to_numpy() > max(10, total / 100)
    return is_common | (values < min(3, rows.shape[1]))


def _repeats_by_chance(distinct: pd.DataFrame, rows: int) -> bool:
    """Whether the features are so coarse that equal rows need not be the same event."""
    is_continuous = (distinct.nunique() > max(_COARSE_VALUES, len(distinct) / 2)) & (distinct % 1).any()
    return len(distinct) < _DISTINCT_SHARE * rows and not is_continuous.any()
