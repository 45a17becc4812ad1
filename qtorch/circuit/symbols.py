"""Follow which input or weight each number of each tensor came from.

Symbols are kept for each storage, so views and in-place writes need no rules of their own.
"""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from qtorch.circuit.program import CONSTANT, Operand
from qtorch.circuit.prologue import SYMBOL, Computation, Gather, Prologue
from qtorch.torch_internals import storage_id, tree_leaves, tree_map_only, without_function_modes


class UntraceableError(Exception):
    """The circuit cannot become a `Program` that the backend runs. The message says why."""


class NeedsMatrixError(UntraceableError):
    """The backend takes only rotations and gives only means, and the circuit needs a matrix or the state."""


@dataclass
class Pending:
    """An argument of a step whose sources may still grow."""

    pieces: list[np.ndarray]
    dtype: torch.dtype


def constant_symbols(value: Any) -> np.ndarray:
    """Symbols for numbers that depend on nothing."""
    numbers = (
        value.detach().cpu().to(torch.complex128).numpy(force=True) if isinstance(value, Tensor) else value
    )
    symbols = np.zeros(np.shape(numbers), SYMBOL)
    symbols["source"], symbols["offset"] = CONSTANT, numbers
    return symbols


class SymbolTable:
    """The sources and steps of one trace, computed in ``dtype`` on ``device``."""

    def __init__(self, dtype: torch.dtype, device: torch.device) -> None:
        self.dtype, self.device = dtype, device
        self.sources: list[Operand] = []
        self._levels: list[int] = []
        self._given: dict[int, int] = {}
        self._constants: dict[int, Tensor] = {}
        self._steps: dict[Hashable, Computation] = {}
        self._shadows: dict[int, tuple[np.ndarray | int, Tensor]] = {}
        self._read_only: dict[int, Tensor] = {}

    def is_tracked(self, value: Any) -> bool:
        """Whether this is a tensor that may depend on inputs or weights."""
        with without_function_modes():
            return (
                isinstance(value, Tensor)
                and value.layout == torch.strided
                and storage_id(value) in self._shadows
            )

    def symbols(self, value: Any) -> np.ndarray:
        """The symbols of a tensor, an array or a number. Those of a tracked tensor are a writable view."""
        with without_function_modes():
            if not self.is_tracked(value):
                return constant_symbols(value)
            strides = tuple(stride * SYMBOL.itemsize for stride in value.stride())
            (shadow, owner), offset = (
                self._shadows[storage_id(value)],
                value.storage_offset() * SYMBOL.itemsize,
            )
            if isinstance(shadow, int):
                shadow = self._range(shadow, 0, owner.numel())
                self._shadows[storage_id(value)] = shadow, owner
            return np.ndarray(value.shape, SYMBOL, shadow, offset if value.numel() else 0, strides)

    def assign(self, tensor: Tensor, symbols: np.ndarray) -> None:
        """Record what a new tensor holds, or what is about to be written into an old one."""
        if storage_id(tensor) not in self._shadows:
            whole = tensor.as_strided((tensor.untyped_storage().nbytes() // tensor.element_size(),), (1,), 0)
            self._shadows[storage_id(tensor)] = constant_symbols(whole), tensor
        self.symbols(tensor)[...] = symbols

    def protect(self, tensor: Tensor) -> None:
        """Refuse writes to a tensor, because they would reach memory that is not followed here."""
        self._read_only[storage_id(tensor)] = tensor

    def is_protected(self, tensor: Tensor) -> bool:
        """Whether `protect` was called on this tensor's memory."""
        return storage_id(tensor) in self._read_only

    def give(self, tensor: Tensor, per_row: bool) -> None:
        """Make a tensor stand for the next argument of the prologue."""
        source = self._new_source(0, per_row)
        self.sources[source] = Operand(tensor.numel(), per_row)
        self._given[storage_id(tensor)] = source
        # Its symbols are written out only when needed: many amplitudes usually go straight to the engine.
        self._shadows[storage_id(tensor)] = source, tensor
        self.protect(tensor)

    def elementwise(
        self, function: Callable[..., Any], args: tuple, kwargs: dict, shape: tuple
    ) -> np.ndarray:
        """The symbols of an elementwise result. Like operations at the same depth join one step."""
        pending = [self._pending(arg, shape) if isinstance(arg, Tensor) else arg for arg in args]
        kinds = [(arg.dtype, self._is_per_row([arg])) if isinstance(arg, Pending) else arg for arg in pending]
        operands = [arg for arg in pending if isinstance(arg, Pending)]
        key = (function, self._level(operands), repr((kinds, kwargs)))
        if key in self._steps:
            for known, new in zip(self._steps[key].args, pending, strict=True):
                if isinstance(known, Pending):
                    known.pieces += new.pieces
        else:
            source = self._new_source(self._level(operands), self._is_per_row(operands))
            self._steps[key] = Computation(function, tuple(pending), kwargs, (source,), elementwise=True)
        return self._extend(self._steps[key].outputs[0], shape)

    def opaque(
        self, function: Callable[..., Any], args: tuple, kwargs: dict, shapes: list[tuple]
    ) -> list[np.ndarray]:
        """The symbols of the results of any other operation."""
        args, kwargs = tree_map_only(Tensor, self._pending, (args, kwargs))
        operands = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Pending)]
        outputs = tuple(self._new_source(self._level(operands), self._is_per_row(operands)) for _ in shapes)
        self._steps[outputs] = Computation(function, args, kwargs, outputs, elementwise=False)
        return [self._extend(source, shape) for source, shape in zip(outputs, shapes, strict=True)]

    def source_of(self, value: Any) -> int:
        """A source that holds exactly these real numbers, in order."""
        given = self._given.get(storage_id(value)) if self.is_tracked(value) else None
        if given is not None and value.is_contiguous() and value.numel() == self.sources[given].size:
            return given
        symbols = self.symbols(value).ravel()
        operands = [Pending([symbols], self.dtype)]
        source = self._new_source(self._level(operands), self._is_per_row(operands))
        self._extend(source, symbols.shape)
        if (symbols["source"] == CONSTANT).all():
            self._constants[source] = torch.tensor(
                symbols["offset"].real.copy(), dtype=self.dtype, device=self.device
            )
        else:
            self._steps[source] = Computation(
                torch.positive, tuple(operands), {}, (source,), elementwise=True
            )
        return source

    def prologue(self, wanted: list[int]) -> Prologue:
        """The steps that lead to some sources."""

        def gather(pending: Pending) -> Gather:
            symbols = np.concatenate(pending.pieces) if len(pending.pieces) > 1 else pending.pieces[0]
            return Gather(symbols, self.sources, pending.dtype, self.device)

        needed, steps = set(wanted), []
        for step in sorted(self._steps.values(), key=lambda step: -self._levels[step.outputs[0]]):
            if needed.intersection(step.outputs):
                args, kwargs = tree_map_only(Pending, gather, (step.args, step.kwargs))
                steps.append(step._replace(args=args, kwargs=kwargs))
                needed.update(source for each in steps[-1].gathers() for source in each.sources)
        return Prologue(tuple(self._given.values()), self._constants, tuple(reversed(steps)), tuple(wanted))

    def _pending(self, tensor: Tensor, broadcast: tuple | None = None) -> Pending:
        symbols = self.symbols(tensor)
        symbols = symbols.copy() if broadcast is None else np.broadcast_to(symbols, broadcast).flatten()
        if tensor.is_complex():
            return Pending([symbols], self.dtype.to_complex())
        return Pending([symbols], self.dtype if tensor.is_floating_point() else tensor.dtype)

    def _sources_in(self, operands: list[Pending]) -> set[int]:
        return {source for each in operands for source in each.pieces[0]["source"].ravel().tolist()} - {
            CONSTANT
        }

    def _level(self, operands: list[Pending]) -> int:
        return 1 + max((self._levels[source] for source in self._sources_in(operands)), default=0)

    def _is_per_row(self, operands: list[Pending]) -> bool:
        return any(self.sources[source].per_row for source in self._sources_in(operands))

    def _new_source(self, level: int, per_row: bool) -> int:
        self.sources.append(Operand(0, per_row))
        self._levels.append(level)
        return len(self.sources) - 1

    def _extend(self, source: int, shape: tuple) -> np.ndarray:
        start, per_row = self.sources[source]
        self.sources[source] = Operand(start + math.prod(shape), per_row)
        return self._range(source, start, self.sources[source].size).reshape(shape)

    @staticmethod
    def _range(source: int, start: int, end: int) -> np.ndarray:
        symbols = np.zeros(end - start, SYMBOL)
        symbols["source"], symbols["element"], symbols["scale"] = source, np.arange(start, end), 1.0
        return symbols
