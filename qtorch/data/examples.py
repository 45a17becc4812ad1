"""Labelled or unlabelled inputs of a model."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np
import pandas as pd
import torch
from torch import Tensor

MEMORY_VALUES = 2**26
"""The most input values (256 MB) that are read from a lazy file at once"""


class Rows(Protocol):
    """An array, or a view of one on disk: indexing selects rows, and `np.asarray` reads them."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, rows: Any, /) -> "Rows": ...

    def __array__(self) -> np.ndarray: ...


@dataclass(frozen=True)
class Examples:
    """`inputs` (N, ...) in float32, with the file's own `labels` (N,) and event `weights` (N,), if any.

    `identifiers` are copied to the predictions, and their index is each row's position in its source.
    `spectators` are numbers that the analysis may use and the model does not see.

    `weights` are physical: they have their signs, and the metrics use them. The loss uses the positive
    `loss_weights` (N,). `folds` (N,) is each example's fold of a cross-validation. `rejected` holds the
    identifiers of the source's rows that fail its cut, and so are no examples. A regression has
    `targets` (N, targets) in float64, and may have their `target_errors`.
    """

    inputs: Rows
    labels: np.ndarray | None = None
    weights: np.ndarray | None = None
    identifiers: pd.DataFrame = field(default_factory=pd.DataFrame)
    spectators: dict[str, np.ndarray] = field(default_factory=dict)
    loss_weights: np.ndarray | None = None
    folds: np.ndarray | None = None
    rejected: pd.DataFrame | None = None
    targets: np.ndarray | None = None
    target_errors: np.ndarray | None = None

    def __post_init__(self) -> None:
        if len(self.identifiers) != len(self):
            object.__setattr__(self, "identifiers", self.identifiers.reindex(range(len(self))))

    def __len__(self) -> int:
        return self.inputs.shape[0]

    def take(self, rows: np.ndarray) -> "Examples":
        """The examples at the positions `rows`."""
        names = ("labels", "weights", "loss_weights", "folds", "targets", "target_errors")
        arrays = {name: getattr(self, name) for name in names}
        # For short rows, `take` is several times as fast as indexing.
        is_plain = isinstance(self.inputs, np.ndarray) and np.asarray(rows).dtype.kind == "i"
        return Examples(
            np.take(np.asarray(self.inputs), rows, axis=0) if is_plain else self.inputs[rows],
            identifiers=self.identifiers.iloc[rows],
            spectators={name: values[rows] for name, values in self.spectators.items()},
            **{name: None if values is None else values[rows] for name, values in arrays.items()},
        )

    def with_rejected(self, results: pd.DataFrame) -> pd.DataFrame:
        """`results`, indexed like `identifiers`, with a row for every row of the source, in its order.

        If the source has a cut, this adds the column `passes_cut`. A rejected row has only identifiers.
        """
        if self.rejected is None:
            return results
        # Nullable types keep whole numbers and truth values exact beside the gaps.
        gapped = [name for name in results if name not in self.rejected and results[name].dtype.kind in "iub"]
        passing = results.assign(**{name: results[name].convert_dtypes() for name in gapped}, passes_cut=True)
        return pd.concat([passing, self.rejected.assign(passes_cut=False)]).sort_index()

    @property
    def fits_in_memory(self) -> bool:
        """Whether the inputs are in memory already, or small enough to be read whole."""
        return isinstance(self.inputs, np.ndarray) or math.prod(self.inputs.shape) <= MEMORY_VALUES

    def loaded(self) -> "Examples":
        """The same examples, read into memory if they fit."""
        return replace(self, inputs=np.asarray(self.inputs)) if self.fits_in_memory else self

    def input_batches(self, size: int) -> Iterator[Tensor]:
        """The inputs in order, `size` rows at a time."""
        for start in range(0, len(self), size):
            yield torch.tensor(np.asarray(self.inputs[start : start + size]))
