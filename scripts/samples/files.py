"""Writing the samples in the layouts of the real files. The same content gives the same bytes."""

from pathlib import Path

import h5py
import numpy as np
import pandas as pd

_ORIGIN = "Generated for qtorch with Pythia 8, FastJet and a simple detector model. Not experimental data."
_ROWS_PER_CHUNK = 64  # Reading one image decompresses its whole chunk.


def balanced(labels: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """Row numbers in random order, with as many of label 0 as of label 1."""
    classes = [np.flatnonzero(labels == label) for label in (0, 1)]
    count = min(map(len, classes))
    return generator.permutation(np.concatenate([generator.permutation(rows)[:count] for rows in classes]))


def write_jets(path: Path, table: pd.DataFrame) -> None:
    """A compressed CSV, rounded far below the detector's resolution so that it stays small."""
    momenta = table.filter(regex="_PT$|_pTrel$").columns
    rounded = table.round(dict.fromkeys(table.columns, 4) | dict.fromkeys(momenta, 1))
    rounded.insert(0, "idx", [f"{row}_generated" for row in range(len(table))])
    rounded.to_csv(path, index=False, lineterminator="\n", compression={"method": "gzip", "mtime": 0})


def write_hdf5(path: Path, features: np.ndarray, labels: np.ndarray) -> None:
    """`features` (N, ...) and `labels` (N,) as the float32 datasets `features` and `targets` (N, 1)."""
    chunks = (min(len(features), _ROWS_PER_CHUNK), *features.shape[1:]) if features.ndim > 2 else True
    with h5py.File(path, "w") as file:
        file.attrs["origin"] = _ORIGIN
        file.create_dataset("features", data=features, dtype="f4", chunks=chunks, compression=9)
        file.create_dataset("targets", data=labels[:, None], dtype="f4", compression=9)
