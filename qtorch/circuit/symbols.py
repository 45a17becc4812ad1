"""Follow which input or weight each number of each tensor came from.

Symbols are kept for each storage, so views and in-place writes need no rules of their own.
"""

import math
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from qtorch.circuit.program import CONSTANT, Operand
from qtorch.circuit.prologue import SYMBOL, Prologue
from qtorch.circuit.steps import Argument, Operation, Step
from qtorch.torch_internals import has_vmap_rule, storage_id, tree_map_only, without_function_modes


class UntraceableError(Exception):
    """The circuit cannot become a `Program` that the backend runs. The message says why."""


class NeedsMatrixError(UntraceableError):
    """The backend takes only rotations and gives only means, and the circuit needs a matrix or the state."""


def constant_symbols(value: Any) -> np.ndarray:
    """Symbols for numbers that depend on nothing."""
    numbers = (
        value.detach().cpu().to(torch.complex128).numpy(force=True) if isinstance(value, Tensor) else value
    )
    symbols = np.zeros(np.shape(numbers), SYMBOL)
    symbols["source"], symbols["offset"] = CONSTANT, numbers
    return symbols


def _sources_in(symbols: np.ndarray) -> set[int]:
    return set(symbols["source"].ravel().tolist()) - {CONSTANT}


class SymbolTable:
    """The sources and steps of one trace, computed in ``dtype`` on ``device``."""

    def __init__(self, dtype: torch.dtype, device: torch.device) -> None:
        self.dtype, self.device = dtype, device
        self.sources: list[Operand] = []
        self._levels: list[int] = []
        self._given: dict[int, int] = {}
        self._constants: dict[int, Tensor] = {}
        self._steps: dict[Hashable, Step] = {}
        self._computed: dict[Hashable, list[np.ndarray]] = {}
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
        """The symbols of an elementwise result."""
        given = tuple(self._argument(arg, shape) if isinstance(arg, Tensor) else arg for arg in args)
        return self._results(Operation(function, given, kwargs, elementwise=True), [shape])[0]

    def opaque(self, function: Any, args: tuple, kwargs: dict, shapes: list[tuple]) -> list[np.ndarray]:
        """The symbols of the results of any other ATen operation."""
        args, kwargs = tree_map_only(Tensor, self._argument, (args, kwargs))
        return self._results(Operation(function, args, kwargs, elementwise=False), shapes)

    def source_of(self, value: Any) -> int:
        """A source that holds exactly these real numbers, in order."""
        given = self._given.get(storage_id(value)) if self.is_tracked(value) else None
        if given is not None and value.is_contiguous() and value.numel() == self.sources[given].size:
            return given
        symbols = self.symbols(value).ravel()
        argument = Argument(symbols, self.dtype, self._is_per_row(symbols))
        source = self._new_source(self._level([argument]), argument.per_row)
        self._extend(source, symbols.shape)
        if (symbols["source"] == CONSTANT).all():
            self._constants[source] = torch.tensor(
                symbols["offset"].real.copy(), dtype=self.dtype, device=self.device
            )
        else:
            copy = Operation(torch.positive, (argument,), {}, elementwise=True)
            self._steps[source] = Step([copy], (source,))
        return source

    def prologue(self, wanted: list[int]) -> Prologue:
        """The steps that lead to some sources."""
        needed, steps = set(wanted), []
        for step in sorted(self._steps.values(), key=lambda step: -self._levels[step.outputs[0]]):
            if needed.intersection(step.outputs):
                steps.append(step.computation(self.sources, self.device))
                needed.update(source for each in steps[-1].gathers for source in each.sources)
        return Prologue(tuple(self._given.values()), self._constants, tuple(reversed(steps)), tuple(wanted))

    def _results(self, operation: Operation, shapes: list[tuple]) -> list[np.ndarray]:
        """Like operations at the same depth join one step, and one that comes again is computed once."""
        level, arguments = self._level(operation.arguments), operation.arguments
        key: tuple = operation.kind(), level
        whole = key, *shapes, *(each.symbols.tobytes() for each in arguments)
        if whole not in self._computed:
            if not (operation.elementwise or has_vmap_rule(operation.function)):
                key = whole
            if key not in self._steps:
                per_row = any(each.per_row for each in arguments)
                self._steps[key] = Step([], tuple(self._new_source(level, per_row) for _ in shapes))
            step = self._steps[key]
            step.members.append(operation)
            self._computed[whole] = list(map(self._extend, step.outputs, shapes))
        return self._computed[whole]

    def _argument(self, tensor: Tensor, broadcast: tuple | None = None) -> Argument:
        symbols = self.symbols(tensor)
        symbols = symbols.copy() if broadcast is None else np.broadcast_to(symbols, broadcast).flatten()
        dtype = self.dtype if tensor.is_floating_point() else tensor.dtype
        return Argument(
            symbols, self.dtype.to_complex() if tensor.is_complex() else dtype, self._is_per_row(symbols)
        )

    def _level(self, arguments: list[Argument]) -> int:
        sources = (source for each in arguments for source in _sources_in(each.symbols))
        return 1 + max(map(self._levels.__getitem__, sources), default=0)

    def _is_per_row(self, symbols: np.ndarray) -> bool:
        return any(self.sources[source].per_row for source in _sources_in(symbols))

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
