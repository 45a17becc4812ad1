"""Join like operations of a quantum function into one step, which computes them all at once.

A function often repeats one operation for each gate, on different slices. Elementwise operations join by
laying their arguments end to end. Any other kind gets one more axis, for the step's *members*.
"""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from qtorch.circuit.program import Operand
from qtorch.circuit.prologue import Computation, Gather
from qtorch.torch_internals import tree_flatten, tree_leaves, tree_unflatten

aten = torch.ops.aten
Function = Callable[..., Sequence[Tensor]]

_PRODUCTS = {
    aten.dot.default: ("k", "k", ""),
    aten.mv.default: ("ik", "k", "i"),
    aten.mm.default: ("ik", "kj", "ij"),
    aten.bmm.default: ("bik", "bkj", "bij"),
}
"""The axes of each product's two arguments and of its result."""
_REDUCTIONS: dict[Any, Callable[..., Tensor]] = {
    aten.sum.default: torch.sum,
    aten.sum.dim_IntList: torch.sum,
    aten.mean.default: torch.mean,
    aten.mean.dim: torch.mean,
}


class Argument(NamedTuple):
    """The symbols of a tensor that an operation takes."""

    symbols: np.ndarray
    dtype: torch.dtype
    per_row: bool


class Operation:
    """``function(*args, **kwargs)``, where an `Argument` stands for each tensor."""

    def __init__(self, function: Callable[..., Any], args: tuple, kwargs: dict, elementwise: bool) -> None:
        self.function, self.elementwise = function, elementwise
        self._leaves, self._layout = tree_flatten((args, kwargs), lambda leaf: isinstance(leaf, Argument))
        self.arguments = [leaf for leaf in self._leaves if isinstance(leaf, Argument)]

    def kind(self) -> Hashable:
        """What is equal for operations that differ only in the numbers that they take."""
        described = [
            (leaf.dtype, leaf.per_row, self.elementwise or leaf.symbols.shape)
            if isinstance(leaf, Argument)
            else leaf
            for leaf in self._leaves
        ]
        return self.function, self._layout, repr(described)

    def of_tensors(self) -> Function:
        """The operation as a function from one tensor for each argument to its flat results."""
        places = [place for place, leaf in enumerate(self._leaves) if isinstance(leaf, Argument)]
        fixed = [None if isinstance(leaf, Argument) else leaf for leaf in self._leaves]
        function, layout = self.function, self._layout
        # Rebuilding nested arguments takes longer than a small operation does, and few have any.
        args, kwargs = tree_unflatten(list(range(len(fixed))), layout)
        is_flat = not kwargs and args == tuple(range(len(fixed)))

        def call(*tensors: Tensor) -> Sequence[Tensor]:
            leaves = fixed.copy()
            for place, tensor in zip(places, tensors, strict=True):
                leaves[place] = tensor
            args, kwargs = (leaves, {}) if is_flat else tree_unflatten(leaves, layout)
            results = function(*args, **kwargs)
            return [results] if isinstance(results, Tensor) else tree_leaves(results)

        return call

    def with_leading_axes(self, differs: Sequence[bool]) -> Function | None:
        """A product or a sum for all rows and members, without ``vmap``, which costs more than they do.

        Each argument has an axis for the rows if it is per row, and then one for the members if it differs.
        """
        if self.function in _PRODUCTS:
            *own, result = _PRODUCTS[self.function]
            given = zip(self.arguments, differs, own, strict=True)
            axes = [("r" if a.per_row else "") + ("m" if many else "") + last for a, many, last in given]
            leading = "".join(letter for letter in "rm" if letter in "".join(axes))
            equation = f"{','.join(axes)}->{leading}{result}"
            # A dot product for each gate is a linear layer, which has far fewer views than `einsum` makes.
            if axes in (["rk", "mk"], ["k", "mk"]):
                return lambda shared, own: [torch.nn.functional.linear(shared, own)]
            if axes in (["mk", "rk"], ["mk", "k"]):
                return lambda own, shared: [torch.nn.functional.linear(shared, own)]
            return lambda *tensors: [torch.einsum(equation, *tensors)]
        args, kwargs = tree_unflatten(self._leaves, self._layout)
        if self.function in _REDUCTIONS and not kwargs and (ndim := args[0].symbols.ndim):
            chosen = args[1] if len(args) > 1 and args[1] else range(ndim)
            reduce, last = _REDUCTIONS[self.function], [axis % ndim - ndim for axis in chosen]
            return lambda tensor: [reduce(tensor, last)]
        return None


class Step(NamedTuple):
    """Operations of one kind. The results of these ``members`` follow each other in each output source."""

    members: list[Operation]
    outputs: tuple[int, ...]

    def computation(self, sources: Sequence[Operand], device: torch.device) -> Computation:
        """The step as the prologue runs it."""
        first = self.members[0]
        columns = list(zip(*([each.symbols for each in own.arguments] for own in self.members), strict=True))
        if first.elementwise:
            function, joined = first.of_tensors(), [np.concatenate(column) for column in columns]
        else:
            # An argument that all members share stays single, so that many dot products become one matmul.
            differs = [len({each.tobytes() for each in column}) > 1 for column in columns]
            joined = [np.stack(each) if own else each[0] for each, own in zip(columns, differs, strict=True)]
            function = first.with_leading_axes(differs) or _mapped(first, differs, len(self.members))
        gathers = [
            Gather(symbols, sources, argument.dtype, device)
            for symbols, argument in zip(joined, first.arguments, strict=True)
        ]
        return Computation(function, gathers, self.outputs)


def _mapped(operation: Operation, differs: Sequence[bool], members: int) -> Function:
    """Any operation for all rows and members."""
    function, per_row = operation.of_tensors(), [each.per_row for each in operation.arguments]
    if any(differs):
        function = partial(_for_each_member, function, _dims(differs), members)
    return torch.vmap(function, _dims(per_row)) if any(per_row) else function


def _dims(is_mapped: Sequence[bool]) -> tuple[int | None, ...]:
    return tuple(0 if each else None for each in is_mapped)


def _for_each_member(
    function: Function, dims: tuple[int | None, ...], members: int, *tensors: Tensor
) -> Sequence[Tensor]:
    try:
        return torch.vmap(function, dims)(*tensors)
    except RuntimeError:  # Some operations cannot map over every argument. A real error comes again below.
        results = [
            function(
                *(each if dim is None else each[member] for each, dim in zip(tensors, dims, strict=True))
            )
            for member in range(members)
        ]
        return [torch.stack(each) for each in zip(*results, strict=True)]
