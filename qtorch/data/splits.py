"""Dividing examples so that each part keeps the proportions of the classes, and none leaks into another."""

import logging

import numpy as np
import pandas as pd

from qtorch.data.copies import first_copies, snapped
from qtorch.data.examples import Examples

log = logging.getLogger(__name__)

_MANY_COPIES = 0.01


def split_rows(
    pool: Examples, validation_fraction: float, test_fraction: float, test: Examples | None, seed: int
) -> list[np.ndarray]:
    """The positions in `pool` of the training, validation and test rows, each in order.

    With a separate `test` set, the last is empty, and copies of its rows are in none. Copies within the pool
    stay together. A row of zero weight can only be a test row.
    """
    strata, quiet = strata_of(pool), pool.folds is not None  # See `log_copies_in_folds`.
    first = first_copies(np.asarray(pool.inputs), strata) if pool.fits_in_memory else None
    is_free = np.ones(len(pool), bool)
    if first is not None:
        is_original = first == np.arange(len(pool))
        if not quiet:
            log.warning(
                "%d rows are copies of others, and go wherever their original does.", (~is_original).sum()
            )
        if 1 - is_original.mean() > _MANY_COPIES:  # A few cannot upset the proportions.
            is_free = is_original
    least, total = int(strata.max()) + 1, int(is_free.sum())
    is_test = np.zeros(len(pool), bool)
    is_usable = np.ones(len(pool), bool) if pool.weights is None else pool.weights != 0
    if test is None:
        is_test = draw(pool, strata, is_free, max(least, round(test_fraction * total)), seed)
    else:
        is_usable &= ~(is_copy := _copies_test_rows(pool, test))
        if is_copy.any() and not quiet:
            log.warning("%d rows are copies of test rows, so they are left out of training.", is_copy.sum())
    count = max(least, round(validation_fraction * total))
    is_validation = draw(pool, strata, is_free & is_usable & ~is_test, count, seed)
    if first is not None:
        is_test, is_validation = is_test[first], is_validation[first]
    parts = is_usable & ~is_test & ~is_validation, is_usable & is_validation, is_test
    return [np.flatnonzero(part) for part in parts]


def log_copies_in_folds(pool: Examples) -> None:
    """Count the copies once for a whole cross-validation, whose folds are then split quietly."""
    if (first := first_copies(np.asarray(pool.inputs), strata_of(pool))) is not None:
        count = (first != np.arange(len(pool))).sum()
        log.warning(
            "%d rows are copies of others. No model is trained on a copy of a row that it scores.", count
        )


def at_most(examples: Examples, count: int | None, seed: int) -> Examples:
    """A random `count` of the examples, in order. With one seed, a smaller draw is part of a larger one."""
    if count is None or count >= len(examples):
        return examples
    order = np.random.RandomState(seed).permutation(len(examples))
    strata = strata_of(examples)[order]
    members = [np.flatnonzero(strata == stratum) for stratum in range(strata.max() + 1)]
    places = np.concatenate([each[:count] for each in members])
    # Each class is spread evenly along the queue, with one of each at the front.
    turns = np.concatenate([np.arange(len(each[:count])) / len(each) for each in members])
    return examples.take(np.sort(order[places[np.lexsort((places, turns))[:count]]]))


def strata_of(examples: Examples) -> np.ndarray:
    """The number (N,) of each example's label, in sorted order. Without labels, all are alike."""
    if examples.labels is None:
        return np.zeros(len(examples), np.int8)
    return pd.factorize(examples.labels, sort=True)[0].astype(np.int16)


def draw(pool: Examples, strata: np.ndarray, is_free: np.ndarray, count: int, seed: int) -> np.ndarray:
    """A mask (N,) of `count` of the free rows, with the classes in proportion.

    These are the rows of scikit-learn's stratified `train_test_split`, which takes ten times as long.
    """
    members = [np.flatnonzero(is_free & (strata == stratum)) for stratum in range(strata.max() + 1)]
    sizes = np.array([len(each) for each in members])
    if sizes.min() < 2 or sizes.sum() - count < len(sizes):
        found = pd.Series(pool.labels)[is_free].value_counts().to_dict() if len(sizes) > 1 else sizes.sum()
        raise ValueError(
            f"Cannot draw {count} of {sizes.sum():,} examples and keep every class on both sides: "
            f"there are too few. The classes have {found}."
        )
    random, is_drawn = np.random.RandomState(seed), np.zeros(len(strata), bool)
    for rows, remaining in zip(members, _apportion(sizes, sizes.sum() - count, random), strict=True):
        random.shuffle(rows)
        is_drawn[rows[remaining:]] = True
    return is_drawn


def _apportion(sizes: np.ndarray, total: int, random: np.random.RandomState) -> np.ndarray:
    """Shares of `total` in proportion to `sizes`, rounded by largest remainders and then by lot."""
    remainders, shares = np.modf(sizes / sizes.sum() * total)
    for remainder in np.unique(remainders)[::-1]:
        if (lacking := int(total - shares.sum())) > 0:
            shares[random.permutation(np.flatnonzero(remainders == remainder))[:lacking]] += 1
    return shares.astype(int)


def _copies_test_rows(pool: Examples, test: Examples) -> np.ndarray:
    """Which rows (N,) of `pool` are copies of `test` rows. Files too large for memory are not compared."""
    if not (pool.fits_in_memory and test.fits_in_memory):
        return np.zeros(len(pool), bool)
    own, tested = (np.asarray(each.inputs).reshape(len(each), -1) for each in (pool, test))
    labels = [np.zeros(len(each)) if each.labels is None else each.labels for each in (test, pool)]
    first = first_copies(np.concatenate([tested, snapped(own, tested)]), np.concatenate(labels))
    is_copy = np.zeros(len(pool), bool) if first is None else first[len(test) :] < len(test)
    if is_copy.all():
        raise ValueError("Every row is also in the test set, which leaves none to train on.")
    return is_copy
