"""The classical arithmetic in front of a circuit, replayed in torch so that autograd handles it.

Each number that the quantum function handled is a *symbol*: ``scale * sources[source][element] + offset``.
Indexing and linear maps of one number only change symbols. Anything else is a step that makes new sources.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from qtorch.circuit.program import CONSTANT, Operand

SYMBOL = np.dtype([("source", "i4"), ("element", "i4"), ("scale", "f8"), ("offset", "c16")])


def cast(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    """Change the dtype. A real number that shared a tensor with complex ones comes back real."""
    if tensor.dtype == dtype:
        return tensor
    return (tensor.real if tensor.is_complex() and not dtype.is_complex else tensor).to(dtype)


class Gather:
    """Evaluates an array of symbols: ``(rows, *shape)`` if any of them is per row, else ``shape``."""

    def __init__(
        self, symbols: np.ndarray, sources: Sequence[Operand], dtype: torch.dtype, device: torch.device
    ) -> None:
        flat = symbols.ravel()
        self.sources = [int(source) for source in np.unique(flat["source"]) if source != CONSTANT]
        self._described = [sources[source] for source in self.sources]
        self.per_row = any(each.per_row for each in self._described)
        self._shape, self._dtype = symbols.shape, dtype

        starts = np.cumsum([0, *(each.size for each in self._described)])
        index = starts[np.searchsorted(self.sources, flat["source"])] + flat["element"]
        everything = len(index) == starts[-1] and np.array_equal(index, np.arange(len(index)))
        self._index = None if everything else torch.tensor(index, device=device)
        offset = flat["offset"] if dtype.is_complex else flat["offset"].real
        scaled, shifted = (flat["scale"] != 1).any(), offset.any() or not self.sources
        self._scale = torch.tensor(flat["scale"].copy(), dtype=dtype, device=device) if scaled else None
        self._offset = torch.tensor(offset.copy(), dtype=dtype, device=device) if shifted else None

    def __call__(self, values: dict[int, Tensor], rows: int) -> Tensor:
        if not self.sources:
            assert self._offset is not None
            return self._offset.reshape(self._shape)
        tables = []
        for source, (size, per_row) in zip(self.sources, self._described, strict=True):
            # The flat view is kept, so that the gathers of one source share a node of the autograd graph.
            values[source] = _reshape(values[source], (rows, size) if per_row else (size,))
            table = cast(values[source], self._dtype)
            tables.append(table.expand(rows, size) if self.per_row and not per_row else table)
        table = tables[0].resolve_conj() if len(tables) == 1 else torch.cat(tables, -1)
        if self._index is not None:
            table = table.index_select(-1, self._index)
        if self._scale is not None:
            table = table * self._scale
        if self._offset is not None:
            table = table + self._offset
        return _reshape(table, (*table.shape[:-1], *self._shape))


def _reshape(tensor: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Even a reshape that changes nothing adds a node to the autograd graph."""
    return tensor if tensor.shape == shape else tensor.reshape(shape)


class Computation(NamedTuple):
    """Computes the sources ``outputs`` as a function of the tensors that ``gathers`` give."""

    function: Callable[..., Sequence[Tensor]]
    gathers: Sequence[Gather]
    outputs: tuple[int, ...]

    def run(self, values: dict[int, Tensor], rows: int) -> None:
        """Add this step's outputs to ``values``."""
        results = self.function(*[gather(values, rows) for gather in self.gathers])
        values.update(zip(self.outputs, results, strict=True))


@dataclass(frozen=True)
class Prologue:
    """Computes the ``wanted`` sources from the ``given`` ones (inputs and weights) and the constants."""

    given: tuple[int, ...]
    constants: dict[int, Tensor]
    steps: tuple[Computation, ...]
    wanted: tuple[int, ...]

    @property
    def copied(self) -> list[int] | None:
        """If each wanted source is just one of the given tensors, which ones."""
        return list(map(self.given.index, self.wanted)) if set(self.wanted) <= set(self.given) else None

    def __call__(self, tensors: Sequence[Tensor], rows: int) -> list[Tensor]:
        values = dict(zip(self.given, tensors, strict=True))
        values.update(self.constants)
        if self.steps and tensors and torch.is_autocast_enabled(device := tensors[0].device.type):
            with torch.autocast(device, enabled=False):
                return self(tensors, rows)
        for step in self.steps:
            step.run(values, rows)
        return [values[source] for source in self.wanted]
