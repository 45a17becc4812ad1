"""Connect the kernels to autograd and to ``torch.func``.

A derivative of the outputs along some directions, and its gradient, are two functions whose own derivatives
are again of these two kinds. With no direction they come from the planned kernels, and otherwise from `jets`.
What `jets` cannot run goes through `eager`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import compress
from operator import add
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual

from qtorch.circuit.program import with_per_row
from qtorch.engine import eager
from qtorch.engine.direct.simulator import DirectSimulator
from qtorch.engine.jets.plan import has_jets
from qtorch.engine.jets.simulator import JetSimulator
from qtorch.engine.simulator import Simulator as PlannedSimulator
from qtorch.torch_internals import in_forward_mode, inside_transform, is_lazy_zero, is_legacy_batched

Simulator = PlannedSimulator | DirectSimulator
Tensors = Sequence[Any]
"""The operands, and then as many tangents for each direction. A tangent of None is zero."""

# Looked up once, since a small circuit's whole step takes a few tens of microseconds.
_contiguous, _resolve_neg = Tensor.contiguous, Tensor.resolve_neg


def differentiable(
    simulator: Simulator, operands: Sequence[Tensor], rows: int, shape: tuple[int, ...]
) -> Tensor:
    """`Simulator.forward` with gradients."""
    if inside_transform() or in_forward_mode():
        return _Derivative.apply(_Request.of(simulator, rows), *operands).reshape(shape)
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
        if torch.is_grad_enabled() or inside_transform() or in_forward_mode() or is_legacy_batched(cotangent):
            return None, *_gradients(
                _Request.of(simulator, rows), ctx.needs_input_grad[1:], cotangent, operands
            )
        operands = list(map(_contiguous, operands))
        return None, *simulator.backward(operands, rows, _plain(cotangent), ctx.needs_input_grad[1:], kept)


# `Function.apply` only adds checks for ``torch.func`` to this, and they cost a tenth of a small step.
_apply_values = super(torch.autograd.Function, _Values).apply


_jet_simulators: WeakKeyDictionary[Simulator, JetSimulator | None] = WeakKeyDictionary()


@dataclass(frozen=True, slots=True)
class _Request:
    """What a call needs besides tensors. It is no tuple, since ``torch.func`` would walk through one."""

    simulator: Simulator
    rows: int
    per_row: tuple[bool, ...]
    wanted: tuple[bool, ...] = ()

    @staticmethod
    def of(simulator: Simulator, rows: int) -> "_Request":
        return _Request(simulator, rows, tuple(operand.per_row for operand in simulator.program.operands))

    def first_order(self) -> Simulator:
        """The simulator for operands that ``vmap`` may have spread over the rows."""
        is_same = self.per_row == tuple(operand.per_row for operand in self.simulator.program.operands)
        return self.simulator if is_same else self.simulator.with_per_row(self.per_row)

    def jets(self) -> Any:
        """The `JetSimulator`, or None if it cannot run the circuit."""
        if (simulator := self.simulator) not in _jet_simulators:
            runs = simulator.device.type == "cpu" and has_jets(simulator.program)
            _jet_simulators[simulator] = JetSimulator(simulator.program, simulator.dtype) if runs else None
        return _jet_simulators[simulator]

    def needs_torch(self, tensors: Tensors) -> bool:
        """Whether a further derivative along these tensors must go through `eager`."""
        return self.jets() is None or _is_batched_by_autograd(tensors)

    def groups(self, tensors: Tensors) -> list[Tensors]:
        """The operands, and then the tangents of each direction."""
        count = len(self.per_row)
        return [tensors[start : start + count] for start in range(0, len(tensors), count)]

    def without(self, tensors: Tensors, direction: int) -> Tensors:
        """The same tensors, less those of one direction. Directions count from 1."""
        count = len(self.per_row)
        return (*tensors[: direction * count], *tensors[(direction + 1) * count :])


def _is_batched_by_autograd(tensors: Tensors) -> bool:
    """The batching behind ``is_grads_batched`` and ``vectorize=True`` has no rules for custom functions."""
    return any(each is not None and is_legacy_batched(each) for each in tensors)


def _any_given(tensors: Tensors) -> bool:
    return any(each is not None for each in tensors)


def _spread(values: Sequence[Tensor], chosen: Sequence[bool]) -> list[Tensor | None]:
    """The values in the chosen places, and None in the others."""
    remaining = iter(values)
    return [next(remaining) if is_chosen else None for is_chosen in chosen]


def _filled(tensors: Tensors, likes: Tensors) -> tuple[Tensor, ...]:
    """Zeros in place of None. ``likes`` gives their shapes, and repeats if it is shorter."""
    return tuple(
        torch.zeros_like(likes[place % len(likes)]) if each is None else each
        for place, each in enumerate(tensors)
    )


def _push_forward(function: Callable[..., Any], primals: Sequence[Tensor], tangents: Sequence[Tensor]) -> Any:
    """A Jacobian-vector product as the gradient of a gradient, because forward mode does not nest."""
    output, pull_back, *_ = torch.func.vjp(function, *primals)
    return torch.func.vjp(pull_back, output)[1](tuple(tangents))[0]


def _eager_derivative(request: _Request) -> Callable[..., Tensor]:
    """`_Derivative` in torch operations, for tensors without None."""
    program, count = with_per_row(request.simulator.program, request.per_row), len(request.per_row)

    def derivative(*tensors: Tensor) -> Tensor:
        if len(tensors) == count:
            like = torch.empty(0, dtype=request.simulator.dtype, device=request.simulator.device)
            return eager.evaluate(program, tensors, request.rows, like)
        earlier = tensors[count:-count]
        return _push_forward(lambda *at: derivative(*at, *earlier), tensors[:count], tensors[-count:])

    return derivative


def _eager_gradients(request: _Request) -> Callable[..., tuple[Tensor, ...]]:
    """`_Gradients` in torch operations, for tensors without None."""
    derivative, count = _eager_derivative(request), len(request.per_row)

    def gradients(cotangent: Tensor, *tensors: Tensor) -> tuple[Tensor, ...]:
        output, pull_back, *_ = torch.func.vjp(
            lambda *at: derivative(*at, *tensors[count:]), *tensors[:count]
        )
        return tuple(compress(pull_back(cotangent.reshape(output.shape)), request.wanted))

    return gradients


def _gradients(
    request: _Request, wanted: Sequence[bool], cotangent: Tensor, tensors: Tensors
) -> list[Tensor | None]:
    """The gradient of ``cotangent . derivative`` for each ``wanted`` operand, and None for the others."""
    if not any(wanted):
        return [None] * len(wanted)
    request = _Request(request.simulator, request.rows, request.per_row, tuple(wanted))
    if _is_batched_by_autograd([cotangent]):
        return _spread(
            _eager_gradients(request)(cotangent, *_filled(tensors, tensors[: len(wanted)])), wanted
        )
    return _spread(_Gradients.apply(request, cotangent, *tensors), wanted)


def _pull_back(
    request: _Request, needed: Sequence[bool], cotangent: Tensor, tensors: Tensors
) -> list[Tensor | None]:
    """The gradients of ``cotangent . derivative`` for the first of the tensors, as far as ``needed`` goes.

    The derivative is linear in each direction, so a direction's gradient is the operands' without it.
    """
    gradients = []
    for direction, wanted in enumerate(request.groups(needed)):
        others = request.without(tensors, direction) if direction else tensors
        gradients += _gradients(request, wanted, cotangent, others)
    return gradients


def _varied(request: _Request, tensors: Tensors, tangents: Tensors) -> list[Tensors]:
    """The product rule: the tensors of each term in the change of a derivative."""
    return [
        (*(request.without(tensors, direction) if direction else tensors), *moved)
        for direction, moved in enumerate(request.groups(tangents))
        if _any_given(moved)
    ]


def _nesting(rule: Callable[..., Any]) -> Callable[..., Any]:
    """Let an outer forward mode see inside a ``jvp`` rule, where torch would give it zeros.

    Leaving inference mode is torch's one public way to turn forward mode back on.
    """

    def jvp(ctx: Any, _: None, *tangents: Tensor | None) -> Any:
        is_recording = torch.is_grad_enabled()
        with torch.inference_mode(False), torch.set_grad_enabled(is_recording):
            primals = [None if each is None else unpack_dual(each).primal for each in ctx.saved_tensors]
            return rule(ctx.request, primals, tangents)

    return jvp


def _remember(ctx: Any, inputs: tuple, output: Any) -> None:
    ctx.request, *tensors = inputs
    ctx.set_materialize_grads(False)  # A tangent of None costs the kernel nothing.
    ctx.save_for_backward(*tensors)
    ctx.save_for_forward(*tensors)


def _fold(tensor: Tensor, dim: int | None, copies: int, rows: int, size: int, per_row: bool) -> Tensor:
    """Merge the dimension that ``vmap`` maps over into the rows."""
    stacked = tensor[None] if dim is None else tensor.movedim(dim, 0)
    table = stacked.reshape(len(stacked), rows if per_row else 1, size)
    return table.expand(copies, rows, size).reshape(copies * rows, size)


def _fold_all(
    request: _Request, tensors: Tensors, dims: Sequence[int | None], copies: int
) -> tuple[_Request, Tensors]:
    """`_fold` each operand, with its tangents, that differs between the copies or needs their gradients."""
    count, operands = len(request.per_row), request.simulator.program.operands
    wanted = request.wanted or (False,) * count
    per_row = tuple(
        request.per_row[index] or wanted[index] or _any_given(dims[index::count]) for index in range(count)
    )
    folded = list(tensors)
    for place, (tensor, dim) in enumerate(zip(tensors, dims, strict=True)):
        if per_row[index := place % count] and tensor is not None:
            folded[place] = _fold(
                tensor, dim, copies, request.rows, operands[index].size, request.per_row[index]
            )
    return replace(request, rows=copies * request.rows, per_row=per_row), folded


def _all_plain(tensors: Tensors) -> Tensors:
    return [None if each is None else _plain(each) for each in tensors]


class _Derivative(torch.autograd.Function):
    """``(request, *tensors) -> (rows, columns)``: the outputs, differentiated along each direction."""

    setup_context = staticmethod(_remember)

    @staticmethod
    def forward(request: _Request, *tensors: Tensor) -> Tensor:
        if len(tensors) > len(request.per_row):
            return request.jets().derivative(_all_plain(tensors), request.per_row, request.rows)
        shape = request.rows, request.simulator.program.columns
        return request.first_order().forward(_all_plain(tensors), request.rows, shape)[0]

    @staticmethod
    def backward(ctx: Any, cotangent: Tensor | None) -> tuple[Tensor | None, ...]:
        if cotangent is None:
            return (None,) * len(ctx.needs_input_grad)
        return None, *_pull_back(ctx.request, ctx.needs_input_grad[1:], cotangent, ctx.saved_tensors)

    @staticmethod
    @_nesting
    def jvp(request: _Request, tensors: Tensors, tangents: Tensors) -> Tensor:
        if request.needs_torch(tangents):
            primals = _filled(tensors, tensors[: len(request.per_row)])
            return _push_forward(_eager_derivative(request), primals, _filled(tangents, primals))
        return reduce(
            add, (_Derivative.apply(request, *each) for each in _varied(request, tensors, tangents))
        )

    @staticmethod
    def vmap(info: Any, dims: tuple, request: _Request, *tensors: Tensor) -> tuple[Tensor, int]:
        merged, folded = _fold_all(replace(request, wanted=()), tensors, dims[1:], info.batch_size)
        return _Derivative.apply(merged, *folded).unflatten(0, (info.batch_size, request.rows)), 0


class _Gradients(torch.autograd.Function):
    """``(request, cotangent, *tensors) ->`` the gradient of `_Derivative` for each wanted operand."""

    setup_context = staticmethod(_remember)

    @staticmethod
    def forward(request: _Request, cotangent: Tensor, *tensors: Tensor) -> tuple:
        plain, rows, wanted = _all_plain(tensors), request.rows, request.wanted
        if len(tensors) > len(wanted):
            return tuple(request.jets().gradients(plain, request.per_row, rows, _plain(cotangent), wanted))
        return tuple(
            compress(request.first_order().backward(plain, rows, _plain(cotangent), wanted, []), wanted)
        )

    @staticmethod
    def backward(ctx: Any, *pulled: Tensor) -> tuple[Tensor | None, ...]:
        request, (cotangent, *tensors), needed = ctx.request, ctx.saved_tensors, ctx.needs_input_grad
        if not _any_given(pulled):
            return (None,) * len(needed)
        if request.needs_torch(pulled):
            primals = _filled(tensors, tensors[: len(request.per_row)])
            outputs, pull_back, *_ = torch.func.vjp(_eager_gradients(request), cotangent, *primals)
            return None, *_spread(list(compress(pull_back(_filled(pulled, outputs)), needed[1:])), needed[1:])
        # What a gradient is multiplied with is one more direction.
        further = (*tensors, *_spread(pulled, request.wanted))
        along = _Derivative.apply(request, *further).reshape(cotangent.shape) if needed[1] else None
        return None, along, *_pull_back(request, needed[2:], cotangent, further)

    @staticmethod
    @_nesting
    def jvp(request: _Request, saved: Tensors, tangents: Tensors) -> tuple[Tensor, ...]:
        cotangent, *tensors = saved
        if request.needs_torch(tangents):
            primals = cotangent, *_filled(tensors, tensors[: len(request.per_row)])
            return _push_forward(_eager_gradients(request), primals, _filled(tangents, primals))
        terms = [
            _Gradients.apply(request, cotangent, *each) for each in _varied(request, tensors, tangents[1:])
        ]
        if tangents[0] is not None:
            terms.append(_Gradients.apply(request, tangents[0], *tensors))
        return tuple(reduce(add, each) for each in zip(*terms, strict=True))

    @staticmethod
    def vmap(
        info: Any, dims: tuple, request: _Request, cotangent: Tensor, *tensors: Tensor
    ) -> tuple[tuple[Tensor, ...], int]:
        copies, rows, columns = info.batch_size, request.rows, request.simulator.program.columns
        merged, folded = _fold_all(request, tensors, dims[2:], copies)
        gradients = _Gradients.apply(merged, _fold(cotangent, dims[1], copies, rows, columns, True), *folded)
        described = compress(zip(tensors, dims[2:], request.per_row, strict=False), request.wanted)
        unfolded = []
        for gradient, (tensor, dim, per_row) in zip(gradients, described, strict=True):
            shape = tensor.shape if dim is None else tensor.movedim(dim, 0).shape[1:]
            summed = gradient if per_row or rows == 1 else gradient.unflatten(0, (copies, rows)).sum(1)
            unfolded.append(summed.reshape(copies, *shape))
        return tuple(unfolded), 0
