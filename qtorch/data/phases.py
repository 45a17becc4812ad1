"""What the data modules of many-body phases share: inputs computed from a Hamiltonian's couplings."""

from abc import abstractmethod
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

import numpy as np
import pandas as pd

from qtorch.data.classification import ClassificationData, Source, existing
from qtorch.data.examples import Examples
from qtorch.data.readers.formats import read_table
from qtorch.data.readers.table import column_key
from qtorch.engine.memory import memory_limit

MAX_COUPLING = 100.0

_BYTES_PER_VALUE = 24  # At the peak, with the copies made on the way.


class PhaseData(ClassificationData):
    """Points of a phase diagram. A file is a table with a column for each coupling, and perhaps `label`.

    The points are split first, with their couplings standing in as inputs, so only those in use are computed.
    """

    task = "qtorch.tasks.phases.PhaseTask"
    coupling_names: ClassVar[tuple[str, ...]]
    phase_names: ClassVar[tuple[str, ...]]

    @abstractmethod
    def phases(self, couplings: np.ndarray) -> np.ndarray:
        """The theory's label (N,) for `couplings` (N, couplings)."""

    @abstractmethod
    def compute(self, couplings: np.ndarray) -> np.ndarray:
        """The model's inputs (N, ...) for `couplings` (N, couplings)."""

    @property
    @abstractmethod
    def method(self) -> str:
        """How the inputs are computed, in words that follow "by"."""

    def points(self, couplings: np.ndarray) -> Examples:
        """Labelled examples whose inputs are still their `couplings`."""
        identifiers = pd.DataFrame(couplings, columns=self.coupling_names)
        return Examples(couplings, self.phases(couplings), identifiers=identifiers)

    def split_points(self) -> None:
        """Divide the `points` as `ClassificationData.setup` divides examples."""
        super().setup()

    def compute_splits(self, couplings: np.ndarray) -> np.ndarray:
        """`compute` for the training, validation and test points, in that order."""
        return self.compute(couplings)

    def setup(self, stage: str | None = None) -> None:
        if self.origins:
            return
        self.split_points()
        parts = (self.training, self.validation, self.test)
        inputs = self.compute_splits(np.concatenate([np.asarray(part.inputs) for part in parts]))
        pieces = np.split(inputs, np.cumsum([len(part) for part in parts[:-1]]))
        self.training, self.validation, self.test = (
            replace(part, inputs=piece) for part, piece in zip(parts, pieces, strict=True)
        )
        self.input_shape, self.generated = list(inputs.shape[1:]), True

    def source(self, path: str | Path) -> Source:
        points = self._read_points(existing(path))
        if points.labels is None:
            points = replace(points, labels=self.phases(np.asarray(points.inputs)))
        return Source(points, f"at the couplings in {path}")

    def read(self, path: Path) -> Examples:
        points = self._read_points(path)
        return replace(points, inputs=self.compute(np.asarray(points.inputs)))

    def describe(self) -> list[str]:
        names = ", ".join(f"{index} {name}" for index, name in enumerate(self.phase_names))
        return [
            f"The inputs are COMPUTED, not measured, by {self.method}",
            *super().describe(),
            f"Phases: {names}",
        ]

    def _read_points(self, path: Path) -> Examples:
        table = read_table(path, self.coupling_names)
        couplings = np.column_stack([table.numbers(name) for name in self.coupling_names])
        for name, values in zip(self.coupling_names, couplings.T, strict=True):
            if (outside := (values < 0) | (values > MAX_COUPLING)).any():
                places = table.frame.index[outside]
                raise ValueError(
                    f"Column {name!r} of {path} must lie between 0 and {MAX_COUPLING:g}, but has "
                    f"{values[outside][0]:g} in {places.name or 'row'} {places[0]}."
                )
        others = [name for name in table.frame if column_key(name) not in (*self.coupling_names, "label")]
        identifiers = self.points(couplings).identifiers.join(table.frame[others].reset_index(drop=True))
        return Examples(couplings, table.labels("label") if "label" in table else None, None, identifiers)


def grid_points(side: int, *limits: float) -> np.ndarray:
    """Every combination (side ** couplings, couplings) of `side` values from 0 to each limit."""
    axes = [np.arange(side) * limit / (side - 1) for limit in limits]
    return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(limits))


def require_room(points: int, values: int) -> None:
    """Raise a ValueError if so many `values` for each of the `points` would not fit in memory."""
    if (size := _BYTES_PER_VALUE * points * values) > memory_limit():
        raise ValueError(
            f"{points:,} points of {values:,} values each need {size / 2**30:,.1f} GiB, and this process can "
            f"have {memory_limit() / 2**30:,.1f} GiB. Use fewer points, or fewer spins or times."
        )
