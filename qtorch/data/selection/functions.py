"""What expressions can compute, on numbers, columns (rows,) and jagged columns alike.

A missing value is NaN. Arithmetic passes it on, a comparison with it is false, and a reduction skips it.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import awkward as ak
import numpy as np

Values = Any
"""A number, a NumPy array (rows,), or an awkward array of lists"""


def as_lists(array: Any) -> ak.Array:
    """A jagged column in the one form that the functions here take: truth values or float64, and no None."""
    lists = ak.Array(array)
    if lists.fields or not lists.layout.form.columns() or "string" in str(lists.type):
        raise ValueError("a column in it holds objects or text, and not numbers.")
    lists = ak.from_regular(lists, axis=None)
    for axis in range(lists.ndim - 1):
        lists = ak.fill_none(lists, [], axis=axis)
    return (
        ak.fill_none(lists, False, axis=-1)
        if is_boolean(lists)
        else ak.fill_none(real(lists), np.nan, axis=-1)
    )


def is_boolean(values: Values) -> bool:
    """Whether the values are truth values."""
    if isinstance(values, ak.Array):
        values = ak.to_numpy(ak.ravel(values[:0]))
    return bool(np.asarray(values).dtype == bool)


def real(values: Values) -> Values:
    """In float64, so that unsigned and small integers cannot wrap around."""
    return _as_type(values, np.float64)


def truth(values: Values) -> Values:
    """Whether each value is neither zero nor missing."""
    return values if is_boolean(values) else (values != 0) & ~np.isnan(values)


def unequal(left: Values, right: Values) -> Values:
    """`!=`, which like every comparison is false for a missing value."""
    return np.less(left, right) | np.greater(left, right)


def combine_bits(operator: np.ufunc, left: Values, right: Values) -> Values:
    """`&` or `|`: of truth values, or of the bits of two whole numbers, as in `Jet_jetId & 2`."""
    if is_boolean(left) or is_boolean(right):
        return operator(truth(left), truth(right))
    return operator(*(_as_type(where(np.isnan(each), 0, each), np.int64) for each in (left, right)))


def where(condition: Values, chosen: Values, otherwise: Values) -> Values:
    """`chosen` where the condition holds, and elsewhere `otherwise`."""
    is_jagged = any(isinstance(each, ak.Array) for each in (condition, chosen, otherwise))
    return (ak.where if is_jagged else np.where)(truth(condition), chosen, otherwise)


def item(lists: Values, position: Values, axis: int = 1) -> Values:
    """The value at `position` in each list, or a missing one. A position may differ from row to row."""
    lists = real(_require_lists(lists, axis))
    if isinstance(position, int):
        chosen = lists[(*[slice(None)] * axis, slice(position, position + 1 or None))]
    else:  # A negative one means "none" in columns such as Muon_jetIdx.
        chosen = lists[ak.local_index(lists, axis=1) == position]
    is_last_axis = axis == lists.ndim - 1
    return ak.fill_none(ak.firsts(chosen, axis=axis), np.nan if is_last_axis else [], axis=axis - 1)


def part(lists: Values, places: slice, axis: int = 1) -> Values:
    """A slice of each list."""
    return _require_lists(lists, axis)[(*[slice(None)] * axis, places)]


def masked(lists: Values, mask: Values) -> Values:
    """The values of each list for which `mask` holds."""
    if not is_boolean(mask):
        raise ValueError("a list in square brackets must be a condition, as in Jet_pt[Jet_isGood > 0].")
    return _require_lists(lists, 1)[mask]


def _count(lists: Values) -> Values:
    lists = _require_lists(lists, 1)
    return ak.sum(lists if is_boolean(lists) else ~np.isnan(lists), axis=-1)


def _reduce(reducer: Callable[..., Any], lists: Values) -> Values:
    """Of an empty list, all but the sum are missing."""
    result = reducer(real(_require_lists(lists, 1)), axis=-1)
    return ak.fill_none(real(result), np.nan, axis=-1)


def _extreme(reducer: Callable[..., Any], of_two: np.ufunc, first: Values, second: Values = None) -> Values:
    return _reduce(reducer, first) if second is None else of_two(real(first), real(second))


def _elementwise(function: np.ufunc, *arguments: Values) -> Values:
    if len(arguments) != function.nin:  # NumPy would write its result into a further argument.
        raise ValueError(f"{function.__name__} takes {function.nin} argument(s).")
    return function(*map(real, arguments))


def _delta_phi(first: Values, second: Values) -> Values:
    return (real(first) - real(second) + np.pi) % (2 * np.pi) - np.pi


def _as_type(values: Values, dtype: type) -> Values:
    return (
        ak.values_astype(values, dtype)
        if isinstance(values, ak.Array)
        else np.asarray(values).astype(dtype)[()]
    )


def _require_lists(values: Values, axis: int) -> ak.Array:
    if not isinstance(values, ak.Array) or values.ndim <= axis:
        raise ValueError("square brackets, sums and counts need a column with a list in each row.")
    return values


_ELEMENTWISE = (
    "abs sqrt exp log log10 sin cos tan sinh cosh tanh arcsinh arctan arctan2 atan atan2 hypot pow sign"
)

FUNCTIONS: dict[str, Callable[..., Values]] = {
    **{name: partial(_elementwise, getattr(np, name)) for name in _ELEMENTWISE.split()},
    "delta_phi": _delta_phi,
    "where": where,
    "isnan": partial(_elementwise, np.isnan),
    "count": _count,
    "len": lambda lists: ak.num(_require_lists(lists, 1), axis=1),
    "sum": partial(_reduce, ak.nansum),
    "mean": partial(_reduce, ak.nanmean),
    "min": partial(_extreme, ak.nanmin, np.minimum),
    "max": partial(_extreme, ak.nanmax, np.maximum),
    "argmin": partial(_reduce, ak.nanargmin),
    "argmax": partial(_reduce, ak.nanargmax),
    "any": lambda lists: ak.any(truth(_require_lists(lists, 1)), axis=-1),
    "all": lambda lists: ak.all(truth(_require_lists(lists, 1)), axis=-1),
}
