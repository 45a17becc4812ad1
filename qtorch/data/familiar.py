"""What a trained model remembers of its training inputs, to tell new input that is the same or far off."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from qtorch.data.copies import fingerprints

_SAMPLED_VALUES = 2**20
_SAMPLED_ROWS = 5000
_MOST_MARKS = 2**17
_FACTOR = 5  # Units differ by ten or more, and processes rarely by five.
_MANY = 30  # The median of fewer values is judged by the whole range of training.
_MOST_LISTED = 8


class Sizes(NamedTuple):
    """How large a quantity is in training, sign aside."""

    least: float
    least_median: float
    """Of the classes' medians"""
    largest_median: float
    largest: float


def sampled_rows(shape: Sequence[int]) -> np.ndarray:
    """Evenly spread rows of an array of this `shape`, enough to measure its sizes."""
    most = min(_SAMPLED_ROWS, max(1, _SAMPLED_VALUES // int(np.prod(shape[1:]))))
    return np.arange(0, shape[0], 1 + shape[0] // most)


def measure_sizes(by_class: Sequence[np.ndarray]) -> Sizes | None:
    """Those of one quantity, from its values in each class. None if all are zero or missing."""
    if not (magnitudes := [each for each in map(_magnitudes, by_class) if len(each)]):
        return None
    medians = [float(np.median(each)) for each in magnitudes]
    least, largest = np.quantile(np.concatenate(magnitudes), [0.001, 0.999]).tolist()
    return Sizes(least, min(medians), max(medians), largest)


def unit_warnings(known: Mapping[str, Sequence[float]], new: Mapping[str, np.ndarray]) -> list[str]:
    """A line on the quantities whose `new` values are far from their `known` `Sizes`, if there are any."""
    found = []
    for name in filter(known.__contains__, new):
        sizes, magnitudes = Sizes(*known[name]), _magnitudes(new[name])
        if not len(magnitudes):
            continue
        low, high = sizes.least_median, sizes.largest_median
        typical = np.sqrt(low * high)
        if len(magnitudes) < _MANY:
            low, high = sizes.least / _FACTOR, sizes.largest * _FACTOR
        else:  # Another unit only shifts a logarithm, but out of the whole range.
            low, high = max(low / _FACTOR, sizes.least), min(high * _FACTOR, sizes.largest)
        if not low <= (median := np.median(magnitudes)) <= high:
            found.append(f"{name} is typically {median:.3g}, against {typical:.3g}")
    if not found:
        return []
    rest = [f"and {len(found) - _MOST_LISTED} more"] if len(found) > _MOST_LISTED else []
    return [
        "The input is far outside the range of training, so the scores may mean nothing. Check its units, "
        f"such as MeV for GeV or cm for mm: {'; '.join([*found[:_MOST_LISTED], *rest])}."
    ]


def row_marks(parts: Sequence[np.ndarray]) -> Tensor:
    """The sorted fingerprints of the rows of `parts`. Of very many, only the lowest are kept."""
    marks = np.concatenate([fingerprints(part) for part in parts]).view(np.int64)
    return torch.tensor(np.sort(marks)[:_MOST_MARKS])


def is_unseen(marks: Tensor, inputs: np.ndarray) -> np.ndarray:
    """Which rows (N,) of `inputs` are known to differ from all that gave the `marks`.

    Where only the lowest marks were kept, that can be said of a random share of the rows.
    """
    known, own = marks.numpy(), fingerprints(inputs).view(np.int64)
    return ~np.isin(own, known) & (len(known) < _MOST_MARKS or own < known[-1])


def _magnitudes(values: np.ndarray) -> np.ndarray:
    """Each distinct size once, so that zeros and stand-ins such as −999 do not decide the median."""
    return np.unique(np.abs(values[np.isfinite(values) & (values != 0)]).astype(float))
