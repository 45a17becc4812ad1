"""Connect the kernels to autograd and to ``torch.func``.

First derivatives, also under ``vmap``, come from the kernels. Higher and forward-mode ones come from `eager`.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from qtorch.engine import eager
from qtorch.engine.direct.simulator import DirectSimulator
from qtorch.engine.simulator import Simulator as PlannedSimulator
from qtorch.torch_internals import in_forward_mode, inside_transform, is_lazy_zero, is_legacy_batched

Simulator = PlannedSimulator | DirectSimulator

# Looked up once, since a small circuit's whole step takes a few tens of microseconds.
_contiguous, _resolve_neg = Tensor.contiguous, Tensor.resolve_neg


def differentiable(
    simulator: Simulator, operands: Sequence[Tensor], rows: int, shape: tuple[int, ...]
) -> Tensor:
    """`Simulator.forward` with gradients."""
    if inside_transform() or in_forward_mode():
        return _ComposableValues.apply(simulator, rows, *operands).reshape(shape)
    operands = list(map(_contiguous, map(_resolve_neg, operands)))
    if torch.is_grad_enabled():
        for operand in operands:
            if operand.requires_grad:
                return _apply_values((simulator, rows, shape), *operands)
    return simulator.forward(operands, rows, shape)[0]


def _plain(tensor: Tensor) -> Tensor:
    """The tensor as plain memory: torch may hold a negation, or all zeros, as a flag alone."""
    if tensor.is_neg() or is_lazy_zero(tensor):
        return (torch.zeros(tensor.shape, dtype=tensor.dtype, device=tensor.device) + tensor).contiguous()
    return tensor.contiguous()


class _Values(torch.autograd.Function):
    """The everyday path. A function that ``torch.func`` can transform costs several times as much to call."""

    @staticmethod
    def forward(ctx: Any, request: tuple[Simulator, int, tuple[int, ...]], *operands: Tensor) -> Tensor:
        simulator, rows, shape = request
        ctx.save_for_backward(*operands)
        output, kept = simulator.forward(operands, rows, shape, True)
        ctx.forward_pass = simulator, rows, kept
        return output

    @staticmethod
    def backward(ctx: Any, cotangent: Tensor) -> tuple[Tensor | None, ...]:
        (simulator, rows, kept), operands = ctx.forward_pass, ctx.saved_tensors
        if is_legacy_batched(cotangent):
            # The batching behind `is_grads_batched` has no rules for custom functions.
            return None, *_eager_gradients(simulator, rows)(cotangent, *operands)
        if torch.is_grad_enabled() or inside_transform():
            return None, *_Gradients.apply(simulator, rows, cotangent, *operands)
        operands = list(map(_contiguous, operands))
        return None, *simulator.backward(operands, rows, _plain(cotangent), ctx.needs_input_grad[1:], kept)


# `Function.apply` only adds checks for ``torch.func`` to this, and they cost a tenth of a small step.
_apply_values = super(torch.autograd.Function, _Values).apply


def _eager_values(simulator: Simulator, rows: int) -> Callable[..., Tensor]:
    like = torch.empty(0, dtype=simulator.dtype, device=simulator.device)
    return lambda *operands: eager.evaluate(simulator.program, operands, rows, like)


def _eager_gradients(simulator: Simulator, rows: int) -> Callable[..., tuple[Tensor, ...]]:
    def gradients(cotangent: Tensor, *operands: Tensor) -> tuple[Tensor, ...]:
        output, pull_back, *_ = torch.func.vjp(_eager_values(simulator, rows), *operands)
        return pull_back(cotangent.reshape(output.shape))

    return gradients


def _push_forward(function: Callable[..., Any], primals: Sequence[Tensor], tangents: Sequence[Tensor]) -> Any:
    """A Jacobian-vector product as the gradient of a gradient, because forward mode does not nest."""
    output, pull_back, *_ = torch.func.vjp(function, *primals)
    return torch.func.vjp(pull_back, output)[1](tuple(tangents))[0]


def _remember(ctx: Any, inputs: tuple, output: Any) -> None:
    ctx.simulator, ctx.rows, *tensors = inputs
    ctx.save_for_backward(*tensors)
    ctx.save_for_forward(*tensors)


def _fold(tensor: Tensor, dim: int | None, copies: int, rows: int, size: int, per_row: bool) -> Tensor:
    """Merge the dimension that ``vmap`` maps over into the rows."""
    stacked = tensor[None] if dim is None else tensor.movedim(dim, 0)
    table = stacked.reshape(len(stacked), rows if per_row else 1, size)
    return table.expand(copies, rows, size).reshape(copies * rows, size)


class _ComposableValues(torch.autograd.Function):
    """``(simulator, rows, *operands) -> (rows, columns)``."""

    setup_context = staticmethod(_remember)

    @staticmethod
    def forward(simulator: Simulator, rows: int, *operands: Tensor) -> Tensor:
        return simulator.forward(
            [_plain(each) for each in operands], rows, (rows, simulator.program.columns)
        )[0]

    @staticmethod
    def backward(ctx: Any, cotangent: Tensor) -> tuple[Tensor | None, ...]:
        return None, None, *_Gradients.apply(ctx.simulator, ctx.rows, cotangent, *ctx.saved_tensors)

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor) -> Tensor:
        return _push_forward(_eager_values(ctx.simulator, ctx.rows), ctx.saved_tensors, tangents[2:])

    @staticmethod
    def vmap(
        info: Any, dims: tuple, simulator: Simulator, rows: int, *operands: Tensor
    ) -> tuple[Tensor, int]:
        copies, described = (
            info.batch_size,
            list(zip(operands, dims[2:], simulator.program.operands, strict=True)),
        )
        per_row = tuple(operand.per_row or dim is not None for _, dim, operand in described)
        folded = [
            _fold(tensor, dim, copies, rows, *operand) if folds else tensor
            for (tensor, dim, operand), folds in zip(described, per_row, strict=True)
        ]
        output = _ComposableValues.apply(simulator.with_per_row(per_row), copies * rows, *folded)
        return output.unflatten(0, (copies, rows)), 0


class _Gradients(torch.autograd.Function):
    """``(simulator, rows, cotangent, *operands) -> a gradient for each operand``."""

    setup_context = staticmethod(_remember)

    @staticmethod
    def forward(simulator: Simulator, rows: int, cotangent: Tensor, *operands: Tensor) -> tuple:
        contiguous = [_plain(each) for each in operands]
        return tuple(simulator.backward(contiguous, rows, _plain(cotangent), [True] * len(operands), []))

    @staticmethod
    def backward(ctx: Any, *cotangents: Tensor) -> tuple[Tensor | None, ...]:
        pull_back = torch.func.vjp(_eager_gradients(ctx.simulator, ctx.rows), *ctx.saved_tensors)[1]
        return None, None, *pull_back(cotangents)

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor) -> tuple[Tensor, ...]:
        return _push_forward(_eager_gradients(ctx.simulator, ctx.rows), ctx.saved_tensors, tangents[2:])

    @staticmethod
    def vmap(
        info: Any, dims: tuple, simulator: Simulator, rows: int, cotangent: Tensor, *operands: Tensor
    ) -> tuple[tuple[Tensor, ...], int]:
        copies, program = info.batch_size, simulator.program
        described = list(zip(operands, dims[3:], program.operands, strict=True))
        gradients = _Gradients.apply(
            simulator.with_per_row((True,) * len(operands)),
            copies * rows,
            _fold(cotangent, dims[2], copies, rows, program.columns, True),
            *(_fold(tensor, dim, copies, rows, *operand) for tensor, dim, operand in described),
        )
        unfolded = []
        for gradient, (tensor, dim, operand) in zip(gradients, described, strict=True):
            by_copy = gradient.unflatten(0, (copies, rows))
            shape = tensor.shape if dim is None else tensor.movedim(dim, 0).shape[1:]
            unfolded.append((by_copy if operand.per_row else by_copy.sum(1)).reshape(copies, *shape))
        return tuple(unfolded), 0
