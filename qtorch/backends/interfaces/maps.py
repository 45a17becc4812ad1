"""A torch function of real arrays, and the functions that differentiate and batch it, to any order."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pennylane as qml
import torch
from torch import Tensor

from qtorch.backends.replay import BoundTape
from qtorch.circuit.structure import TRAINED
from qtorch.torch_internals import inside_transform

Shapes = tuple[tuple[int, ...], ...]


@dataclass(frozen=True, eq=False)
class ArrayMap:
    """``function`` maps float64 tensors of the shapes ``inputs`` to a tuple of the shapes ``outputs``.

    If it is a `pushforward`, then ``transposed`` is the matching `pullback`.
    """

    function: Callable[..., tuple[Tensor, ...]]
    inputs: Shapes
    outputs: Shapes
    transposed: "ArrayMap | None" = None

    def __call__(self, *arrays: Any) -> tuple[np.ndarray, ...]:
        results = self.function(*(torch.from_numpy(np.array(each, float)) for each in arrays))
        return tuple(each.numpy(force=True) for each in results)

    def pullback(self) -> "ArrayMap":
        """From the inputs, and then a cotangent for each output, to the gradients."""

        def gradients(*tensors: Tensor) -> tuple[Tensor, ...]:
            primals, cotangents = tensors[: len(self.inputs)], tensors[len(self.inputs) :]
            if inside_transform() or any(each.requires_grad for each in tensors):
                return torch.func.vjp(self.function, *primals)[1](cotangents)
            with torch.enable_grad():  # Several times quicker, and enough for a first derivative.
                outputs = self.function(*(each.requires_grad_() for each in primals))
                total = sum(
                    (output * weight).sum() for output, weight in zip(outputs, cotangents, strict=True)
                )
                return torch.autograd.grad(total + 0 * primals[0].sum(), primals, materialize_grads=True)

        return ArrayMap(gradients, self.inputs + self.outputs, self.inputs)

    def pushforward(self) -> "ArrayMap":
        """From the inputs, and then a tangent for each, to the tangents of the outputs."""

        def tangents(*tensors: Tensor) -> tuple[Tensor, ...]:
            # As the gradient of a gradient, because torch's forward mode does not nest.
            outputs, pull_back, *_ = torch.func.vjp(self.function, *tensors[: len(self.inputs)])
            return torch.func.vjp(pull_back, outputs)[1](tensors[len(self.inputs) :])[0]

        return ArrayMap(tangents, self.inputs * 2, self.outputs, self.pullback())

    def batched(self, size: int) -> "ArrayMap":
        """The same map for arrays with one more axis in front."""
        inputs, outputs = (tuple((size, *shape) for shape in each) for each in (self.inputs, self.outputs))
        return ArrayMap(
            torch.vmap(self.function), inputs, outputs, self.transposed and self.transposed.batched(size)
        )


def traced_results(
    bound: BoundTape, stack: Callable[[Sequence[Any]], Any], apply: Callable[..., Sequence[Any]]
) -> list[Any]:
    """Each measurement's result, for a tape with values that another library is tracing.

    That library can ``stack`` its arrays, and ``apply`` an `ArrayMap` to them. Only real numbers cross over,
    since libraries disagree on the gradient of a complex one.
    """
    plan, structure = bound
    groups, readouts, rows = plan.assembly.groups, plan.assembly.readouts, structure.rows
    known = {
        at: plan.tensor(group, structure.values)
        for at, group in enumerate(groups)
        if group.slot.origin != TRAINED
    }
    arrays = []
    for slot, places in (group for at, group in enumerate(groups) if at not in known):
        members = [structure.values[place] for place in places]
        array = members[0] if slot.shape else stack(members).T if slot.per_row else stack(members)
        arrays += [qml.math.real(array), qml.math.imag(array)] if slot.is_complex else [array]

    def function(*traced: Tensor) -> tuple[Tensor, ...]:
        parts = iter(traced)
        tensors = [
            known[at]
            if at in known
            else torch.complex(next(parts), next(parts))
            if group.slot.is_complex
            else next(parts)
            for at, group in enumerate(groups)
        ]
        results = (each[0] if rows is None else each for each in plan.results([tensors], rows or 1))
        return tuple(torch.stack([each.real, each.imag]) if each.is_complex() else each for each in results)

    batch = () if rows is None else (rows,)
    shapes = tuple(
        (2, *batch, *each.shape) if each.is_complex else (*batch, *each.shape) for each in readouts
    )
    results = apply(ArrayMap(function, tuple(tuple(each.shape) for each in arrays), shapes), *arrays)
    return [
        results[at][0] + 1j * results[at][1] if each.is_complex else results[at]
        for at, each in enumerate(readouts)
    ]
