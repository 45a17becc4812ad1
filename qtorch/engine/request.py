"""Describe one call of a derivative: its circuit, its rows, and how its tensors divide into directions."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from qtorch.engine.direct.simulator import DirectSimulator
from qtorch.engine.jets.plan import has_jets
from qtorch.engine.jets.simulator import JetSimulator
from qtorch.engine.matrix_product.twin import wide_chain
from qtorch.engine.simulator import Kept
from qtorch.engine.simulator import Simulator as PlannedSimulator
from qtorch.torch_internals import is_legacy_batched

Simulator = PlannedSimulator | DirectSimulator
Tensors = Sequence[Any]
"""The operands, and then as many tangents for each direction. A tangent of None is zero."""

_jet_simulators: WeakKeyDictionary[Simulator, JetSimulator | None] = WeakKeyDictionary()


@dataclass(slots=True)  # It never changes, but a frozen one takes four times as long to make.
class Request:
    """What a call needs besides tensors. It is no tuple, since ``torch.func`` would walk through one."""

    simulator: Simulator
    rows: int
    shape: tuple[int, ...]
    per_row: tuple[bool, ...]
    wanted: tuple[bool, ...] = ()
    kept: Kept | None = None
    """From the forward pass on the same operands. The first gradient uses it up."""

    @staticmethod
    def of(simulator: Simulator, rows: int, shape: tuple[int, ...], kept: Kept | None = None) -> "Request":
        per_row = tuple([each.per_row for each in simulator.program.operands])
        return Request(simulator, rows, shape, per_row, (), kept)

    def wanting(self, wanted: tuple[bool, ...]) -> "Request":
        """The same call, for the gradients of these operands."""
        return Request(self.simulator, self.rows, self.shape, self.per_row, wanted, self.kept)

    def first_order(self) -> Simulator:
        """The simulator for operands that ``vmap`` may have spread over the rows."""
        is_same = self.per_row == tuple([each.per_row for each in self.simulator.program.operands])
        return self.simulator if is_same else self.simulator.with_per_row(self.per_row)

    def jets(self) -> Any:
        """The `JetSimulator`, or None if it cannot run the circuit."""
        try:
            return _jet_simulators[simulator := self.simulator]
        except KeyError:
            pass
        runs = simulator.device.type == "cpu" and has_jets(simulator.program)
        runs = runs and wide_chain(simulator.program) is None
        jets = _jet_simulators[simulator] = JetSimulator(simulator.program, simulator.dtype) if runs else None
        return jets

    def ones(self) -> Tensor:
        """The cotangent of the outputs' sum."""
        return torch.ones(self.shape, dtype=self.simulator.dtype, device=self.simulator.device)

    def needs_torch(self, tensors: Tensors) -> bool:
        """Whether a further derivative along these tensors must go through `eager`."""
        return self.jets() is None or is_batched_by_autograd(tensors)

    def groups(self, tensors: Tensors) -> list[Tensors]:
        """The operands, and then the tangents of each direction."""
        count = len(self.per_row)
        return [tensors[start : start + count] for start in range(0, len(tensors), count)]

    def without(self, tensors: Tensors, direction: int) -> Tensors:
        """The same tensors, less those of one direction. Directions count from 1."""
        count = len(self.per_row)
        return (*tensors[: direction * count], *tensors[(direction + 1) * count :])


def is_batched_by_autograd(tensors: Tensors) -> bool:
    """The batching behind ``is_grads_batched`` and ``vectorize=True`` has no rules for custom functions."""
    return any(each is not None and is_legacy_batched(each) for each in tensors)


def any_given(tensors: Tensors) -> bool:
    return any(each is not None for each in tensors)


def _fold(tensor: Tensor, dim: int | None, copies: int, rows: int, size: int, per_row: bool) -> Tensor:
    """Merge the dimension that ``vmap`` maps over into the rows."""
    if dim is not None and (per_row or rows == 1):
        return tensor.movedim(dim, 0).reshape(copies * rows, size)
    stacked = tensor[None] if dim is None else tensor.movedim(dim, 0)
    table = stacked.reshape(len(stacked), rows if per_row else 1, size)
    return table.expand(copies, rows, size).reshape(copies * rows, size)


def fold_all(
    request: Request, tensors: Tensors, dims: Sequence[int | None], copies: int
) -> tuple[Request, Tensors]:
    """`_fold` each operand, with its tangents, that differs between the copies or needs their gradients."""
    count, operands = len(request.per_row), request.simulator.program.operands
    wanted = request.wanted or (False,) * count
    per_row = tuple(
        request.per_row[index] or wanted[index] or any_given(dims[index::count]) for index in range(count)
    )
    folded = list(tensors)
    for place, (tensor, dim) in enumerate(zip(tensors, dims, strict=True)):
        if per_row[index := place % count] and tensor is not None:
            folded[place] = _fold(
                tensor, dim, copies, request.rows, operands[index].size, request.per_row[index]
            )
    merged = Request(
        request.simulator, copies * request.rows, (copies, *request.shape), per_row, request.wanted
    )
    return merged, folded


def unfold_gradients(
    request: Request, gradients: Sequence[Tensor], tensors: Tensors, dims: Sequence[int | None], copies: int
) -> tuple[Tensor, ...]:
    """Each copy's gradients, from those for the rows that `fold_all` made."""
    described = compress(zip(tensors, dims, request.per_row, strict=False), request.wanted)
    unfolded = []
    for gradient, (tensor, dim, per_row) in zip(gradients, described, strict=True):
        shape = tensor.shape if dim is None else tensor.movedim(dim, 0).shape[1:]
        is_summed = request.rows > 1 and not per_row
        summed = gradient.unflatten(0, (copies, request.rows)).sum(1) if is_summed else gradient
        unfolded.append(summed.reshape(copies, *shape))
    return tuple(unfolded)
