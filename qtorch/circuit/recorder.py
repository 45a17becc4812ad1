"""Watch the torch operations of a quantum function, and stop at any that would freeze a value."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import numpy as np
import torch
from torch import Tag, Tensor
from torch.overrides import TorchFunctionMode

from qtorch.circuit.program import CONSTANT
from qtorch.circuit.symbols import SymbolTable, UntraceableError
from qtorch.torch_internals import (
    OperationMode,
    is_fake,
    is_transformed,
    out_of_place,
    tree_leaves,
    tree_map_only,
    without_dispatch_modes,
    without_function_modes,
    written_arguments,
)

aten = torch.ops.aten
READS_VALUE = "it reads the value of an input or a weight, as a Python branch or a NumPy function does"

_MOVES = {aten.cat, aten.stack, aten.index, aten.index_select, aten.gather, aten.flip, aten.roll, aten.repeat}
_COPIES = {aten.clone, aten._to_copy, aten.lift_fresh_copy}
SHAPE_ONLY = {aten.zeros_like, aten.ones_like, aten.full_like, aten.empty_like}
SHAPE_ONLY |= {aten.new_zeros, aten.new_ones, aten.new_full, aten.new_empty}
_REINTERPRETS = {aten.detach, aten._conj, aten._neg_view, aten.view_as_real, aten.view_as_complex}
_EXPORTS = {"numpy", "tolist", "item", "data_ptr", "__array__", "__dlpack__"}
_EXPORTS |= {"__deepcopy__", "__reduce_ex__", "register_hook", "retain_grad", "backward", "requires_grad_"}
_CHANGES_ATTRIBUTES = {"requires_grad_", "detach_", "apply_", "__set__"}
_PLAIN_PROPERTIES = {"shape", "ndim", "dtype", "device", "layout", "is_cuda", "is_cpu", "data"}
_PLAIN_PROPERTIES |= {"T", "mT", "H", "mH", "real", "imag"}
_LIBRARIES = ("pennylane.", "autoray.", "torch.", "numpy.", f"{__package__}.")
_IMPORTS = {"tensor", "as_tensor", "asarray", "new_tensor"}
_PRECISE = (torch.float32, torch.float64, torch.complex64, torch.complex128)


class Recorder:
    """Fills a `SymbolTable`. ``outside`` collects the trainable tensors that the function closes over."""

    def __init__(self, table: SymbolTable) -> None:
        self.table = table
        self.outside: list[Tensor] = []
        self.refusal: str | None = None
        self._stand_ins: dict[int, Tensor] = {}
        self._thread = threading.get_ident()
        self._generator = torch.Generator().manual_seed(0)

    @contextmanager
    def recording(self) -> Iterator[None]:
        """Record. A refusal is raised again at the end, in case the function caught it."""
        with _Functions(self), _Operations(self):
            yield
        if self.refusal:
            raise UntraceableError(self.refusal)

    def argument(self, shape: tuple[int, ...], dtype: torch.dtype, per_row: bool = False) -> Tensor:
        """A tensor that stands for the prologue's next argument. Its values are arbitrary."""
        with without_dispatch_modes():
            values = torch.rand(shape, generator=self._generator, device="cpu") * 0.8 + 0.1
            tensor = values.to(self.table.device, dtype)
            self.table.give(tensor, per_row)
        return tensor

    def adopt(self, tensor: Tensor) -> Tensor:
        """Replace a closed-over tensor that has a gradient by an argument of the prologue."""
        with without_function_modes():
            if not (tensor.requires_grad or is_transformed(tensor) or is_fake(tensor)):
                return tensor
            if id(tensor) not in self._stand_ins:
                self.outside.append(tensor)
                self._stand_ins[id(tensor)] = self.argument(tuple(tensor.shape), tensor.dtype)
            return self._stand_ins[id(tensor)]

    def follows(self, value: Any) -> bool:
        """Whether this is a tensor that depends on inputs or weights. For other threads none is."""
        mine = threading.get_ident() == self._thread and isinstance(value, Tensor)
        return mine and self.table.is_tracked(self.adopt(value))

    def apply(self, function: Callable[[Tensor], Tensor], tensor: Tensor) -> Tensor:
        """Record an elementwise function without running it, so that it may look at values."""
        with without_function_modes(), without_dispatch_modes():
            result = tensor.clone()
            self.table.assign(result, self.table.elementwise(function, (tensor,), {}, tuple(tensor.shape)))
        return result

    def refuse(self, reason: str) -> NoReturn:
        """Give up the trace."""
        self.refusal = reason
        raise UntraceableError(reason)

    def record(self, operation: Any, args: tuple, kwargs: dict) -> Any:
        """Run one ATen operation, and note what its results hold."""
        table, family = self.table, operation.overloadpacket
        if Tag.nondeterministic_seeded in operation.tags:
            self.refuse("it draws random numbers")
        if operation.is_view and family not in _REINTERPRETS and operation is not aten.view.dtype:
            return operation(*args, **kwargs)
        written = list(written_arguments(operation, args, kwargs))
        if any(map(table.is_protected, written)):
            self.refuse("it changes an input, a weight or a tensor outside itself in place")
        if family in SHAPE_ONLY or not any(map(table.is_tracked, _leaves(args, kwargs))):
            return operation(*args, **kwargs)
        if not torch.is_grad_enabled():
            self.refuse("it uses no_grad or a custom autograd function")
        if Tag.inplace_view in operation.tags or family is aten._unsafe_view:
            return operation(*args, **kwargs)
        if written:
            return self._in_place(operation, args, kwargs)

        result = operation(*args, **kwargs)
        if operation.is_view:
            result = result.clone()
        outputs = tree_leaves(result)
        if not all(isinstance(output, Tensor) for output in outputs):
            self.refuse(READS_VALUE)
        for output, symbols in zip(outputs, self._symbols(operation, args, kwargs, outputs), strict=True):
            table.assign(output, symbols)
            if operation.is_view:
                table.protect(output)
        return result

    def _in_place(self, operation: Any, args: tuple, kwargs: dict) -> Tensor:
        if (pure := out_of_place(operation)) is None:
            self.refuse(f"it uses the in-place operation {operation.overloadpacket.__name__}")
        target = args[0]
        (symbols,) = self._symbols(pure, args, kwargs, [target])
        self.table.assign(target, symbols)
        return operation(*args, **kwargs)

    def _symbols(self, operation: Any, args: tuple, kwargs: dict, outputs: list[Tensor]) -> list[np.ndarray]:
        table, family, output = self.table, operation.overloadpacket, outputs[0]
        tracked = [leaf for leaf in _leaves(args, kwargs) if table.is_tracked(leaf)]
        masked = any(tensor.dtype == torch.bool for tensor in tracked)
        if Tag.dynamic_output_shape in operation.tags and (family is not aten.index or masked):
            self.refuse(READS_VALUE)

        lossless = output.dtype in _PRECISE and all(
            tensor.dtype in _PRECISE and tensor.is_complex() <= output.is_complex() for tensor in tracked
        )
        if lossless and (family in _COPIES or family is aten.copy or operation is aten.fill.Tensor):
            return [np.broadcast_to(table.symbols(args[family not in _COPIES]), output.shape).copy()]
        if lossless and family in _MOVES:
            return [self._moved(operation, args, kwargs)]
        if (
            lossless
            and not kwargs
            and (linear := self._linear(family, args, tuple(output.shape))) is not None
        ):
            return [linear]
        if Tag.pointwise in operation.tags and len(outputs) == 1 and not _leaves((), kwargs):
            return [table.elementwise(operation, args, kwargs, tuple(output.shape))]
        return table.opaque(operation, args, kwargs, [tuple(each.shape) for each in outputs])

    def _moved(self, operation: Any, args: tuple, kwargs: dict) -> np.ndarray:
        """Apply an operation that only moves numbers to their positions in a pool of symbols."""
        pool: list[np.ndarray] = []

        def positions(tensor: Tensor) -> Tensor:
            start = sum(map(len, pool))
            pool.append(self.table.symbols(tensor).ravel())
            return torch.arange(start, start + tensor.numel(), device=tensor.device).reshape(tensor.shape)

        moved = operation(tree_map_only(Tensor, positions, args[0]), *args[1:], **kwargs)
        return np.asarray(np.concatenate(pool)[moved.cpu().numpy()])

    def _linear(self, family: Any, args: tuple, shape: tuple) -> np.ndarray | None:
        """The symbols of ``a x + b`` for constant a and b; None if the operation is not of that form."""
        if family is aten.neg:
            family, args = aten.mul, (args[0], -1.0)
        if family not in (aten.add, aten.sub, aten.rsub, aten.mul, aten.div) or len(args) != 2:
            return None
        left, right = map(self.table.symbols, args)
        swapped = not (right["source"] == CONSTANT).all()
        if swapped and (family is aten.div or not (left["source"] == CONSTANT).all()):
            return None
        variable, constant = (right, left["offset"]) if swapped else (left, right["offset"])
        factor: Any = 1.0
        shift: Any = constant
        if family in (aten.mul, aten.div):
            if constant.imag.any() or (family is aten.div and not constant.all()):
                return None
            factor, shift = constant.real if family is aten.mul else 1 / constant.real, 0.0
        elif family is not aten.add:
            factor, shift = (1.0, -constant) if swapped == (family is aten.rsub) else (-1.0, constant)
        result = np.broadcast_to(variable, shape).copy()
        result["scale"], result["offset"] = result["scale"] * factor, result["offset"] * factor + shift
        return result


def _leaves(args: tuple | list, kwargs: dict) -> list[Tensor]:
    """The tensors among some arguments; much quicker than a pytree."""
    found = []
    for arg in (*args, *kwargs.values()):
        if isinstance(arg, Tensor):
            found.append(arg)
        elif isinstance(arg, list | tuple):
            found += _leaves(arg, {})
    return found


class _Operations(OperationMode):
    def __init__(self, recorder: Recorder) -> None:
        super().__init__()
        self._recorder = recorder

    def handle(self, operation: Any, args: tuple, kwargs: dict) -> Any:
        return self._recorder.record(operation, args, kwargs)


class _Functions(TorchFunctionMode):
    """Sees what never reaches the dispatcher: values that leave torch, and closed-over parameters."""

    def __init__(self, recorder: Recorder) -> None:
        super().__init__()
        self._recorder = recorder

    def __torch_function__(
        self, function: Any, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        recorder, kwargs, name = self._recorder, kwargs or {}, getattr(function, "__name__", "")
        is_tracked = recorder.table.is_tracked
        if any(recorder.adopt(tensor) is not tensor for tensor in _leaves(args, kwargs)):
            args, kwargs = tree_map_only(Tensor, recorder.adopt, (args, kwargs))
        if name == "__get__" and (asked := function.__self__.__name__) not in _PLAIN_PROPERTIES:
            if not sys._getframe(1).f_globals.get("__name__", "").startswith(_LIBRARIES):
                recorder.refuse(f"it reads a tensor's {asked}")
            if asked == "requires_grad" and is_tracked(args[0]):
                return True  # Otherwise PennyLane looks at values to leave out gates.
        if name == "__repr__" and is_tracked(args[0]):
            return f"<traced tensor of shape {tuple(args[0].shape)}>"
        listed = [arg for arg in args if isinstance(arg, list | tuple)] if name in _IMPORTS else []
        if any(map(is_tracked, _leaves(args[:1] if name in _EXPORTS else listed, {}))):
            recorder.refuse(READS_VALUE)
        if name in _CHANGES_ATTRIBUTES and recorder.table.is_protected(args[0]):
            recorder.refuse(f"it calls {name} on an input, a weight or a tensor outside itself")
        return function(*args, **kwargs)
