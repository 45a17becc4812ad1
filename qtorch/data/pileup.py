"""The data module for the W and QCD jets of Baldi et al. (2016), read lazily from HDF5."""

import math
from pathlib import Path
from typing import Any, Literal

import h5py
import numpy as np

from qtorch.arguments import checked
from qtorch.data.classification import SAMPLES, ClassificationData, Source
from qtorch.data.downloads import fetch
from qtorch.data.examples import Examples
from qtorch.data.feature_checks import check_features
from qtorch.data.labels import tidy_labels
from qtorch.data.readers.limits import require_content, require_table

URL = "http://mlphysics.ics.uci.edu/data/hepjets"  # Not known to be served over https.

_FOLDERS = {"features": "highlevel", "images": "images"}
_ROWS_PER_READ = 512  # HDF5 slows down on long lists of rows.
_MAX_ROW_VALUES = 2**20
_CHECKED_VALUES = 2**17
_DENSE = 8  # Reading this many times more rows in one piece beats picking them out.


class StoredRows:
    """Some `rows` of an HDF5 dataset, each of `row_shape`. Nothing is read before `np.asarray`."""

    def __init__(self, dataset: h5py.Dataset, rows: np.ndarray, row_shape: tuple[int, ...]) -> None:
        self.dataset, self.rows = dataset, rows
        self.shape = (len(rows), *row_shape)

    def __getitem__(self, rows: Any) -> "StoredRows":
        return StoredRows(self.dataset, self.rows[rows], self.shape[1:])

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        values, order = np.empty(self.shape, np.float32), np.argsort(self.rows)
        for start in range(0, len(order), _ROWS_PER_READ):
            places = order[start : start + _ROWS_PER_READ]
            values[places] = self._read(self.rows[places]).reshape(-1, *self.shape[1:])
        finite = np.isfinite(values).all(axis=tuple(range(1, values.ndim)))
        if not finite.all():
            raise ValueError(
                f"Row {self.rows[finite.argmin()]} of {self.dataset.file.filename} "
                "has a missing or infinite value."
            )
        return values

    def _read(self, ascending: np.ndarray) -> np.ndarray:
        first, last = ascending[0], ascending[-1]
        if last - first < _DENSE * len(ascending):
            return self.dataset[first : last + 1][ascending - first]
        return self.dataset[ascending]


class PileupData(ClassificationData):
    """QCD (label 0) and W (1) jets, from the HDF5 datasets `features` and `targets`.

    `kind` is "features" (N, 6) or "images" (N, 1, 32, 32). `pileup` chooses between the built-in samples, or
    the official files that `download` fetches from `url`. Other settings are those of `ClassificationData`.
    """

    @checked
    def __init__(
        self,
        kind: Literal["features", "images"] = "features",
        pileup: bool = True,
        download: bool = False,
        url: str | None = None,
        **settings: Any,
    ) -> None:
        super().__init__(**settings)
        self.kind, self.pileup, self.download, self.url = kind, pileup, download, url or URL

    def sources(self) -> tuple[Source, Source | None]:
        variant = "pile" if self.pileup else "no_pile"
        if self.download:
            names = (f"train_{variant}_10000000.h5", f"test_{variant}_5000000.h5")
            files = {f"{_FOLDERS[self.kind]}/{name}": None for name in names}
            training, test = fetch(self.url, files, self.path)
            return self.source(training), self.source(test)
        sample = SAMPLES / f"pileup_{self.kind}_{variant}.h5"
        return self.source(sample if self.path is None else self.path), None

    def read(self, path: Path) -> Examples:
        try:
            file = h5py.File(path, "r")  # It closes with its last dataset.
        except OSError as error:
            raise ValueError(f"{path} is not an intact HDF5 file.") from error
        inputs, targets = file.get("features"), file.get("targets")
        if not isinstance(inputs, h5py.Dataset) or inputs.dtype.kind not in "biuf":
            raise ValueError(f"{path} has no dataset of numbers named 'features'. It has {list(file)}.")
        if inputs.ndim not in ((2,) if self.kind == "features" else (3, 4)):
            raise ValueError(
                f"{path} has inputs of shape {inputs.shape}, which are not {self.kind}. "
                "data=pileup_features takes (N, 6), and data=pileup_images takes (N, 1, 32, 32)."
            )
        if targets is not None and getattr(targets, "shape", None) not in ((len(inputs),), (len(inputs), 1)):
            raise ValueError(f"'targets' in {path} must hold one label for each of the {len(inputs):,} jets.")
        row_shape = (1, *inputs.shape[1:]) if inputs.ndim == 3 else inputs.shape[1:]
        try:
            _require_size(path, inputs, targets)
            labels = None if targets is None else tidy_labels(targets[:].ravel())
        except ValueError as error:
            raise ValueError(f"Cannot read {path}: {error}") from error
        examples = Examples(StoredRows(inputs, np.arange(len(inputs)), row_shape), labels)
        if self.kind == "features" and labels is not None and not self.input_shape and len(labels):
            _check_columns(examples, labels, f"Remove that column from {path}.")
        return examples


def _require_size(path: Path, inputs: h5py.Dataset, targets: h5py.Dataset | None) -> None:
    """The inputs may stay on disk, but the labels, a batch of inputs and each compressed chunk may not."""
    require_table(path, len(inputs), 1)
    if not 0 < (values := math.prod(inputs.shape[1:])) <= _MAX_ROW_VALUES:
        raise ValueError(f"each input has {values:,} values, and the limits are 1 and {_MAX_ROW_VALUES:,}.")
    require_content(path, math.prod(inputs.chunks or ()) * inputs.dtype.itemsize)
    require_content(path, 0 if targets is None else targets.nbytes)


def _check_columns(examples: Examples, labels: np.ndarray, remedy: str) -> None:
    """In evenly spaced rows, since a file may be sorted by class."""
    rows = np.arange(0, len(examples), 1 + math.prod(examples.inputs.shape) // _CHECKED_VALUES)
    columns = {
        f"features[:, {index}]": each for index, each in enumerate(np.asarray(examples.inputs[rows]).T)
    }
    check_features(columns, labels[rows], None, remedy)
