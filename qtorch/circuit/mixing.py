"""Watch one real call of a function on a batch, to see whether a row's gates depend on other rows.

Each torch operation is repeated on *variants* of the batch, in which half of the rows have moved. The
function never sees them. A value that is reduced over the rows counts whatever the variants show, since a
``clamp`` or a weight of zero may hide it for now.
"""

import inspect
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tag, Tensor
from torch.overrides import TorchFunctionMode

from qtorch.circuit.randomness import preserved_randomness
from qtorch.circuit.reach import PythonState
from qtorch.circuit.recorder import SHAPE_ONLY
from qtorch.torch_internals import (
    OperationMode,
    is_transformed,
    storage_id,
    tree_leaves,
    tree_map_only,
    written_arguments,
)

aten = torch.ops.aten
_READS = {"__bool__", "__int__", "__index__", "__float__", "__complex__", "__array__", "__dlpack__"}
_READS |= {"item", "tolist", "numpy", "tensor", "equal", "allclose"}
_BY_ROW = {aten.addmm, aten.mm, aten.linear, aten.matmul, aten.cat, aten.stack, aten.clone, aten._to_copy}
_VARIANTS = 4
"""The even, odd, first and last rows move in turn, up and down by turns so that a minimum moves too."""


class Journal(OperationMode):
    """A context that notes what is written into tensors which existed before it, so that `undo` can."""

    def __init__(self) -> None:
        super().__init__()
        self.before: list[tuple[Tensor, Tensor]] = []
        self._new: dict[int, Tensor] = {}

    def handle(self, operation: Any, args: tuple, kwargs: dict) -> Any:
        for tensor in written_arguments(operation, args, kwargs):
            if _memory(tensor) not in self._new:
                self.before.append((tensor, tensor.clone()))
        result = operation(*args, **kwargs)
        given = () if operation is aten.lift_fresh.default else set(map(_memory, _tensors((args, kwargs))))
        self._new.update({_memory(each): each for each in _tensors(result) if _memory(each) not in given})
        return result

    def undo(self) -> None:
        """Restore those tensors."""
        while self.before:
            tensor, values = self.before.pop()
            tensor.data.copy_(values)


@contextmanager
def without_trace(function: Any) -> Iterator[Callable[[], bool]]:
    """Afterwards, take back what calls of a function changed. Gives a test for random draws."""
    journal, state = Journal(), PythonState(function)
    try:
        with preserved_randomness() as drew, journal:
            yield lambda: drew() or state.drew()
    finally:
        journal.undo()
        state.restore()


class RowWatch(Journal):
    """Follows the variants of ``inputs`` (rows, features). It ``is_blind`` if some values got past it."""

    def __init__(self, inputs: Tensor) -> None:
        super().__init__()
        self.is_blind = is_transformed(inputs) or not inputs.is_cpu
        self._inputs = inputs
        self._variants: dict[int, list[Tensor]] = {}
        self._is_reduced = {_memory(inputs): (False, inputs)}  # The tensor must stay alive, to keep its id.
        if not self.is_blind:
            self._follow(inputs, [self._moved(number) for number in range(_VARIANTS)])

    @property
    def keeps_statistics(self) -> bool:
        """Whether the function updated a tensor of its own, as a running mean does."""
        return any(_memory(tensor) != _memory(self._inputs) for tensor, _ in self.before)

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Watch."""
        with _Reads(self), self:
            yield

    def follows(self, value: Any) -> bool:
        """Whether this is a tensor that depends on the inputs."""
        return isinstance(value, Tensor) and _memory(value) in self._variants

    def mixes(self, parameters: Iterable[Any]) -> bool:
        """Whether any of a tape's parameters changed for a row that stayed as it was."""
        rows, tensors = len(self._inputs), _tensors(list(parameters))
        if any(self._is_reduced.get(_memory(each), (False,))[0] for each in tensors):
            return True
        for parameter in filter(self.follows, () if self.is_blind else tensors):
            for number in range(_VARIANTS):
                unmoved = self._rows(number ^ 1) if parameter.shape[:1] == (rows,) else ...
                same = self._variant(number, parameter)[unmoved].isclose(
                    parameter.detach()[unmoved], equal_nan=True
                )
                if rows > 1 and not same.all():
                    return True
        return False

    def handle(self, operation: Any, args: tuple, kwargs: dict) -> Any:
        result = self._with_variants(operation, args, kwargs)
        sources = [each for each in _tensors((args, kwargs)) if _memory(each) in self._is_reduced]
        if sources and not operation.is_view and operation.overloadpacket not in SHAPE_ONLY:
            inherits = any(self._is_reduced[_memory(each)][0] for each in sources)
            for tensor in _tensors(result):
                loses_rows = any(map(self._has_rows, sources)) and not self._has_rows(tensor)
                self._is_reduced[_memory(tensor)] = inherits or loses_rows, tensor
        return result

    def _has_rows(self, tensor: Tensor) -> bool:
        return tensor.numel() % len(self._inputs) == 0

    def _with_variants(self, operation: Any, args: tuple, kwargs: dict) -> Any:
        if self.is_blind or not any(map(self.follows, _tensors((args, kwargs)))):
            return super().handle(operation, args, kwargs)
        self.is_blind = self._may_mix_unseen(operation, args)
        try:
            for tensor in written_arguments(operation, args, kwargs):
                if not self.follows(tensor):
                    self._follow(tensor, [tensor] * _VARIANTS)
            outputs = [self._repeat(number, operation, args, kwargs) for number in range(_VARIANTS)]
        except Exception:  # A moved row may be no valid input, as an index that is out of range.
            self.is_blind, outputs = True, []
        result = super().handle(operation, args, kwargs)
        for tensor, *variants in zip(_tensors(result), *outputs, strict=False):
            if any(each.shape != tensor.shape for each in variants):
                self.is_blind = True
            elif variants and not self.follows(tensor):
                self._follow(tensor, variants)
        return result

    def _may_mix_unseen(self, operation: Any, args: tuple) -> bool:
        """Whether an operation may act across rows although this batch is too short to show it."""
        if operation.overloadpacket in (aten.select, aten.slice):
            source, axis, *bounds = args
            keeps_all = bounds[:2] in ([], [0, sys.maxsize])
            return source.shape == self._inputs.shape and axis == 0 and not keeps_all
        by_row = operation.is_view or Tag.pointwise in operation.tags or operation.overloadpacket in _BY_ROW
        return len(self._inputs) == 1 and not by_row

    def _repeat(self, number: int, operation: Any, args: tuple, kwargs: dict) -> list[Tensor]:
        args, kwargs = tree_map_only(Tensor, partial(self._variant, number), (args, kwargs))
        if Tag.nondeterministic_seeded not in operation.tags:
            return _tensors(operation(*args, **kwargs))
        if kwargs.get("generator") is not None:
            raise ValueError("A draw from the user's own generator cannot be repeated.")
        with preserved_randomness():
            return _tensors(operation(*args, **kwargs))

    def _rows(self, number: int) -> slice:
        half = len(self._inputs) // 2
        return (slice(0, None, 2), slice(1, None, 2), slice(half), slice(half, None))[number]

    def _moved(self, number: int) -> Tensor:
        moved, direction = self._inputs.detach().clone(), (-1) ** number
        rows = moved[self._rows(number)]
        if moved.is_floating_point() or moved.is_complex():
            steps = 2 + torch.rand(rows.shape, generator=torch.Generator().manual_seed(0), device="cpu")
            rows += direction * steps * (1 + moved.abs().nan_to_num(0, 0).max())
        else:
            rows.copy_(rows == 0 if direction < 0 else rows + 1)
        return moved

    def _follow(self, tensor: Tensor, variants: list[Tensor]) -> None:
        """Give all the memory behind a tensor variants, so that its views need no rules of their own."""
        count = tensor.untyped_storage().nbytes() // tensor.element_size()
        whole = tensor.detach().as_strided((count,), (1,), 0)
        self._variants[_memory(tensor)] = [*(whole.clone() for _ in variants), tensor]  # It must stay alive.
        for number, variant in enumerate(variants):
            target = self._variant(number, tensor)
            distinct = tuple(slice(None if stride else 1) for stride in target.stride())
            target[distinct] = variant.detach()[distinct]

    def _variant(self, number: int, tensor: Tensor) -> Tensor:
        if not self.follows(tensor):
            return tensor
        memory = self._variants[_memory(tensor)][number].view(tensor.dtype)
        view = memory.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())
        return view.conj() if tensor.is_conj() else view


class _Reads(TorchFunctionMode):
    """Notes values that leave torch, for a Python branch or for NumPy. Operators may check theirs."""

    def __init__(self, watch: RowWatch) -> None:
        super().__init__()
        self._watch = watch

    def __torch_function__(
        self, function: Any, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        if getattr(function, "__name__", "") in _READS and any(map(self._watch.follows, _tensors(args))):
            self._watch.is_blind |= not _inside_an_operator()
        return function(*args, **(kwargs or {}))


def _inside_an_operator() -> bool:
    frame = inspect.currentframe()
    while frame is not None:
        if frame.f_code.co_name == "__init__" and frame.f_globals.get("__name__", "").startswith(
            "pennylane."
        ):
            return True
        frame = frame.f_back
    return False


def _tensors(tree: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]


def _memory(tensor: Tensor) -> int:
    return id(tensor) if tensor.layout != torch.strided or is_transformed(tensor) else storage_id(tensor)
