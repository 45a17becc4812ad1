"""Finding rows that are copies of one event, as oversampling makes them, so that no split divides them."""

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

_BLOCK_VALUES = 2**16
_REFERENCE_ROWS = 20_000
_CHANCE = 0.05
_COARSE_VALUES = 100
_MAX_DECIMALS = 7
_MAX_SEARCHED_COLUMNS = 64


def fingerprints(inputs: np.ndarray) -> np.ndarray:
    """A 64-bit number (rows,) for each row of `inputs`, from its values in float32 alone.

    It decides the folds of saved runs, so it must never change.
    """
    rows = inputs.reshape(len(inputs), int(np.prod(inputs.shape[1:])))
    factors = _scrambled(np.arange(1, rows.shape[1] + 1, dtype=np.uint64)) | np.uint64(1)
    result, step = np.empty(len(rows), np.uint64), max(1, _BLOCK_VALUES // rows.shape[1])
    for start in range(0, len(rows), step):
        block = np.add(rows[start : start + step], 0, dtype=np.float32)  # This turns −0 into 0.
        result[start : start + step] = _scrambled(block.view(np.uint32) @ factors)
    return result


def first_copies(inputs: np.ndarray, classes: np.ndarray) -> np.ndarray | None:
    """The position (rows,) of the first row that each row is a copy of, or its own. None if all differ.

    Equal rows are no copies if they differ in their `classes` (rows,), if they hold only placeholders, or if
    the features are so coarse that they repeat by chance.
    """
    marks = fingerprints(inputs)
    ordered = np.sort(marks)
    if not len(repeated := ordered[1:][ordered[1:] == ordered[:-1]]):
        return None
    rows = np.flatnonzero(pd.Series(marks).isin(repeated))
    _, starts, groups = np.unique(marks[rows], return_index=True, return_inverse=True)
    originals = rows[starts]
    first = np.arange(len(inputs))
    first[rows] = originals[groups]
    distinct = np.flatnonzero(first == np.arange(len(inputs)))
    flat = inputs.reshape(len(inputs), -1)
    reference = flat[distinct[:: 1 + len(distinct) // _REFERENCE_ROWS]]
    is_event = np.bincount(groups, classes[rows] != classes[first[rows]]) == 0
    is_event &= ~_is_placeholder(flat[originals], reference)
    if not _has_continuous_feature(reference):
        is_event &= _log_probability(flat[originals], reference) < np.log(_CHANCE / len(distinct))
    first[rows] = np.where(is_event[groups], first[rows], rows)
    return first if is_event.any() else None


def snapped(rows: np.ndarray, tested: np.ndarray) -> np.ndarray:
    """`rows` (N, features), each replaced by any row of `tested` that only has more or fewer decimals."""
    if rows.shape[1] > _MAX_SEARCHED_COLUMNS:
        return rows
    fewest, most = np.sort([_decimals(rows), _decimals(tested)], axis=0)
    # Whole numbers in a short table may be chance, and say nothing of its precision.
    if not (is_rounded := (fewest > 0) & (fewest < most)).any():
        return rows
    own, others = np.nan_to_num(rows.astype(float)), np.nan_to_num(tested.astype(float))
    # Half a unit in the last decimal, and the rounding to single precision that followed.
    tolerance = is_rounded * 0.5 * 10.0**-fewest + 2.0**-22 * np.abs(others).max(axis=0) + 1e-30
    distance, nearest = KDTree(others / tolerance).query(own / tolerance, p=np.inf, distance_upper_bound=1.0)
    result, found = rows.copy(), np.isfinite(distance)
    result[found] = tested[nearest[found]]
    return result


def _scrambled(numbers: np.ndarray) -> np.ndarray:
    """The last step of SplitMix64, after which every bit depends on all the others."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        numbers = (numbers ^ (numbers >> np.uint64(shift))) * np.uint64(factor)
    return numbers ^ (numbers >> np.uint64(31))


def _decimals(rows: np.ndarray) -> np.ndarray:
    sample = np.nan_to_num(rows[:1000])
    rounded = (sample.astype(float).round(count).astype(sample.dtype) for count in range(_MAX_DECIMALS))
    return np.argmax([*((each == sample).all(0) for each in rounded), np.ones(rows.shape[1], bool)], axis=0)


def _is_placeholder(rows: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Rows of one or two values where others have more, such as the zeros of an empty jet."""

    def variety(table: np.ndarray) -> np.ndarray:
        return 1 + (np.diff(np.sort(np.nan_to_num(table)), axis=1) != 0).sum(axis=1)

    return variety(rows) < min(3, np.median(variety(reference)))


def _has_continuous_feature(distinct: np.ndarray) -> bool:
    table = pd.DataFrame(distinct)
    return bool(((table.nunique() > max(_COARSE_VALUES, len(table) / 2)) & (table % 1 > 0).any()).any())


def _log_probability(rows: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Of drawing each of the `rows`, if each feature were drawn on its own from the `reference` rows."""
    total = np.zeros(len(rows))
    for values, known in zip(rows.T, np.sort(reference, axis=0).T, strict=True):
        counts = np.searchsorted(known, values, side="right") - np.searchsorted(known, values)
        total += np.log(np.maximum(counts, 1) / len(known))
    return total
