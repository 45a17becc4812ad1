"""What a Python caller gives in place of settings and files: objects, DataFrames and arrays.

Data in memory goes through a file, so that it is checked, split and resumed exactly as a user's file is.
"""

import hashlib
import logging
import pickle
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import cloudpickle
import numpy as np
import pandas as pd

from qtorch.files import GIVEN_DATA, atomic_write
from qtorch.runs.config import OBJECT, Settings

log = logging.getLogger(__name__)

Examples: TypeAlias = pd.DataFrame | dict[str, np.ndarray]

_ARRAYS = ("x", "y", "weight")


def is_in_memory(data: Any) -> bool:
    """Whether `data` is a DataFrame, an array or a tensor, or a tuple, list or dictionary of them."""
    return isinstance(data, tuple | list | dict) or hasattr(data, "__array__")


def training_examples(data: Any) -> tuple[Examples, list[str]]:
    """A DataFrame, or (inputs, labels) with optional weights, and the overrides that read it back."""
    if isinstance(data := _as_frame(data), pd.DataFrame):
        return data, ["data=table", f"data.path={GIVEN_DATA}.parquet"]
    if not isinstance(data, tuple | list) or len(data) not in (2, 3):
        raise ValueError("Give arrays as data=(inputs, labels) or data=(inputs, labels, weights).")
    if len(lengths := {len(part) for part in data}) > 1:
        raise ValueError(f"The arrays of `data` must be equally long, but have {sorted(lengths)} rows.")
    if not isinstance(data[0], pd.DataFrame):
        arrays = dict(zip(_ARRAYS, map(_array, data), strict=False))
        return arrays, ["data=arrays", f"data.path={GIVEN_DATA}.npz"]
    columns = dict(zip(("label", "weight"), (_array(part).ravel() for part in data[1:]), strict=False))
    if taken := columns.keys() & set(data[0].columns):
        raise ValueError(f"The inputs already have a column {min(taken)!r}. Give the DataFrame alone.")
    frame, overrides = training_examples(data[0].assign(**columns))
    return frame, [*overrides, *(f"data.{name}={name}" for name in columns)]


def new_examples(inputs: Any, columns: Sequence[str] | None) -> Examples:
    """A DataFrame or an array to score. `columns` are those of a model that was trained on a table."""
    if isinstance(inputs := _as_frame(inputs), pd.DataFrame):
        return inputs
    if columns is not None:  # Nothing would show that its columns are in another order.
        raise ValueError(
            f"This model knows its features by name. Give a DataFrame with the columns {list(columns)}."
        )
    return {"x": _array(inputs)}


def save_examples(examples: Examples, folder: Path) -> Path:
    """Write a Parquet or .npz file in `folder`, and return its path. A DataFrame's index is left out."""
    path = folder / (GIVEN_DATA + (".parquet" if isinstance(examples, pd.DataFrame) else ".npz"))
    with atomic_write(path) as temporary, temporary.open("wb") as stream:
        if isinstance(examples, pd.DataFrame):
            _storable(examples).to_parquet(stream, index=False, compression=None, use_dictionary=False)
        else:
            np.savez(stream, allow_pickle=False, **examples)
    return path


def pickled(objects: Mapping[str, Any]) -> bytes | None:
    """The `objects` as bytes, or None with a warning if they cannot be pickled."""
    try:
        return cloudpickle.dumps(dict(objects))
    except (pickle.PicklingError, TypeError, RuntimeError) as error:
        log.warning("The run cannot be resumed or opened later, as its objects cannot be saved: %s", error)
        return None


def placeholder(instance: object) -> Settings:
    """What stands for an object in a config: its class, and a digest that tells it from others."""
    try:
        digest = hashlib.sha256(cloudpickle.dumps(instance)).hexdigest()
    except (pickle.PicklingError, TypeError, RuntimeError):
        digest = uuid.uuid4().hex
    return {
        "_target_": f"{type(instance).__module__}.{type(instance).__qualname__}",
        OBJECT: f"#{digest[:8]}",
    }


def _as_frame(data: Any) -> Any:
    """A DataFrame if `data` has named columns, as dictionaries and Awkward's and NumPy's records do."""
    if _is_awkward(data) and data.fields:
        data = {name: data[name] for name in data.fields}
    if isinstance(data, dict):
        return pd.DataFrame({name: _column(values) for name, values in data.items()})
    return pd.DataFrame(data) if isinstance(data, np.ndarray) and data.dtype.names else data


def _column(values: Any) -> Any:
    """Values (rows,) for pandas. Each may be a list, as uproot gives for a jagged branch."""
    if _is_awkward(values):
        import awkward as ak

        return ak.to_arrow(values, extensionarray=False).to_pandas()
    is_jagged = isinstance(values, np.ndarray) and values.ndim == 1 and len(values) and np.ndim(values[0])
    return values if is_jagged else _array(values)


def _is_awkward(values: Any) -> bool:
    return type(values).__module__.startswith("awkward.")  # Importing it would take a while.


def _array(values: Any) -> np.ndarray:
    array = np.asarray(values.detach().cpu() if hasattr(values, "detach") else values)
    if array.dtype != object:
        return array
    if pd.isna(array).any():
        raise ValueError("An array has a missing value. Fill or remove it.")
    return np.array(array.tolist())


def _storable(frame: pd.DataFrame) -> pd.DataFrame:
    """Parquet needs names that are text, and one type in each column."""
    frame = frame.rename(columns=str)
    if frame.columns.has_duplicates:
        raise ValueError(
            f"The DataFrame has more than one column named {frame.columns[frame.columns.duplicated()][0]!r}."
        )
    mixed = [
        name
        for name, cells in frame.items()
        if pd.api.types.infer_dtype(cells).startswith("mixed") and cells.map(pd.api.types.is_scalar).all()
    ]
    return frame.astype(dict.fromkeys(mixed, "string"))
