"""The data module for plain arrays."""

import zipfile
from pathlib import Path

import numpy as np
import pandas as pd

from qtorch.data.classification import ClassificationData
from qtorch.data.examples import Examples
from qtorch.data.labels import tidy_labels
from qtorch.data.readers.formats import title_of
from qtorch.data.readers.limits import require_archive

__all__ = ["ArrayData"]


class ArrayData(ClassificationData):
    """Inputs `x` (N, ...) in an .npz file, with any labels `y` (N,) and event weights `weight` (N,).

    One input has the shape (features,), (channels, times) or (channels, height, width).
    """

    def read(self, path: Path) -> Examples:
        try:
            require_archive(path)
            with np.load(path) as file:
                inputs, labels, weights = file["x"].astype(np.float32), file.get("y"), file.get("weight")
            weights = None if weights is None else weights.astype(float).ravel()
            if inputs.ndim < 2 or any(
                part is not None and part.size != len(inputs) for part in (labels, weights)
            ):
                raise ValueError(
                    "x needs the shape (rows, features, ...), and y and weight one value for each row."
                )
            if not all(np.isfinite(part).all() for part in (inputs, weights) if part is not None):
                raise ValueError("x or weight holds NaN or infinity.")
            if labels is not None and pd.isna(labels).any():
                raise ValueError("a label is missing.")
            return Examples(
                inputs, None if labels is None else tidy_labels(pd.Series(labels.ravel())), weights
            )
        except (ValueError, KeyError, zipfile.BadZipFile) as error:
            raise ValueError(f"Cannot read {title_of(path)} as x, y and weight: {error}") from error
