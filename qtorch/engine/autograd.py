"""Connect the kernels to autograd and to ``torch.func``.

A derivative of the outputs along some directions, and its gradient, are two functions whose own derivatives
are again of these two kinds. With no direction they come from the planned kernels, and otherwise from `jets`.
What `jets` cannot run goes through `eager`.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from itertools import compress
from operator import add
from typing import Any

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual

from qtorch.engine.applying import apply
from qtorch.engine.fallback import eager_derivative, eager_gradients, filled, push_forward
from qtorch.engine.request import (
    Request,
    Simulator,
    Tensors,
    any_given,
    fold_all,
    unfold_gradients,
)
from qtorch.torch_internals import (
    in_forward_mode,
    inside_transform,
    is_lazy_zero,
    is_legacy_batched,
    is_transformed,
)


def differentiable(
    simulator: Simulator, operands: Sequence[Tensor], rows: int, shape: tuple[int, ...]
) -> Tensor:
    """`Simulator.forward` with gradients."""
    if inside_transform() or in_forward_mode():
        return _transformable(Request.of(simulator, rows, shape), operands)
    operands = list(map(Tensor.contiguous, map(Tensor.resolve_neg, operands)))
    if torch.is_grad_enabled():
        for operand in operands:
            if operand.requires_grad:
                return _apply_values((simulator, rows, shape), *operands)
    return simulator.forward(operands, rows, shape)[0]


def repeating(
    simulator: Simulator, operands: Sequence[Tensor], rows: int, shape: tuple[int, ...]
) -> Callable[[Sequence[Tensor]], Tensor]:
    """`differentiable` for other operands that pass `same_kinds`, which settles most of its questions."""
    if inside_transform() or any(each.is_neg() or not each.is_contiguous() for each in operands):
        return partial(differentiable, simulator, rows=rows, shape=shape)
    request, has_gradient = (simulator, rows, shape), any(each.requires_grad for each in operands)

    def run(given: Sequence[Tensor]) -> Tensor:
        if in_forward_mode():
            return differentiable(simulator, given, rows, shape)
        if has_gradient and torch.is_grad_enabled():
            return _apply_values(request, *given)
        return simulator.forward(given, rows, shape)[0]

    return run


def _transformable(request: Request, operands: Sequence[Tensor]) -> Tensor:
    """The outputs under ``torch.func`` or in forward mode."""
    if request.rows * request.simulator.program.columns == 1 and torch.is_grad_enabled():
        wanted = tuple([each.requires_grad and is_transformed(each) for each in operands])
        if any(wanted):
            return apply(_OutputsAndGradients, request.wanting(wanted), *operands)[0]
    return apply(_Derivative, request, *operands)


def as_memory(tensor: Tensor) -> Tensor:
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
            request = Request.of(simulator, rows, tuple(cotangent.shape), kept)
            return None, *_gradients(request, ctx.needs_input_grad[1:], cotangent, operands)
        if not all(map(Tensor.is_contiguous, operands)):  # A hook on saved tensors may give others.
            operands = list(map(Tensor.contiguous, operands))
        return None, *simulator.backward(operands, rows, as_memory(cotangent), ctx.needs_input_grad[1:], kept)


# `Function.apply` only adds checks for ``torch.func`` to this, and they cost a tenth of a small step.
_apply_values = super(torch.autograd.Function, _Values).apply


def _spread(values: Sequence[Tensor], chosen: Sequence[bool]) -> list[Tensor | None]:
    """The values in the chosen places, and None in the others."""
    remaining = iter(values)
    return [next(remaining) if is_chosen else None for is_chosen in chosen]


def _gradients(
    request: Request, wanted: Sequence[bool], cotangent: Tensor, tensors: Tensors
) -> list[Tensor | None]:
    """The gradient of ``cotangent . derivative`` for each ``wanted`` operand, and None for the others."""
    if not any(wanted):
        return [None] * len(wanted)
    request = request.wanting(tuple(wanted))
    if is_legacy_batched(cotangent):
        return _spread(eager_gradients(request)(cotangent, *filled(tensors, tensors[: len(wanted)])), wanted)
    return _spread(_Gradients.call(request, cotangent, *tensors), wanted)


def _pull_back(
    request: Request, needed: Sequence[bool], cotangent: Tensor, tensors: Tensors
) -> list[Tensor | None]:
    """The gradients of ``cotangent . derivative`` for the first of the tensors, as far as ``needed`` goes.

    The derivative is linear in each direction, so a direction's gradient is the operands' without it.
    """
    gradients = []
    for direction, wanted in enumerate(request.groups(needed)):
        others = request.without(tensors, direction) if direction else tensors
        gradients += _gradients(request, wanted, cotangent, others)
    return gradients


def _varied(request: Request, tensors: Tensors, tangents: Tensors) -> list[Tensors]:
    """The product rule: the tensors of each term in the change of a derivative."""
    return [
        (*(request.without(tensors, direction) if direction else tensors), *moved)
        for direction, moved in enumerate(request.groups(tangents))
        if any_given(moved)
    ]


def _push_derivative(request: Request, tensors: Tensors, tangents: Tensors) -> Tensor:
    """The change of a derivative along the tangents."""
    if request.needs_torch(tangents):
        primals = filled(tensors, tensors[: len(request.per_row)])
        return push_forward(eager_derivative(request), primals, filled(tangents, primals))
    return reduce(add, (apply(_Derivative, request, *each) for each in _varied(request, tensors, tangents)))


def _push_gradients(request: Request, saved: Tensors, tangents: Tensors) -> tuple[Tensor, ...]:
    """The change of the gradients. ``saved`` and ``tangents`` start with the cotangent's."""
    cotangent, *tensors = saved
    if request.needs_torch(tangents):
        primals = cotangent, *filled(tensors, tensors[: len(request.per_row)])
        return push_forward(eager_gradients(request), primals, filled(tangents, primals))
    terms = [apply(_Gradients, request, cotangent, *each) for each in _varied(request, tensors, tangents[1:])]
    if tangents[0] is not None:
        terms.append(apply(_Gradients, request, tangents[0], *tensors))
    return tuple(reduce(add, each) for each in zip(*terms, strict=True))


def _pull_gradients(
    request: Request, needed: Sequence[bool], saved: Tensors, pulled: Tensors
) -> list[Tensor | None]:
    """The gradients of ``pulled . gradients`` for the cotangent and the tensors, which are ``saved``."""
    cotangent, *tensors = saved
    if not any_given(pulled):
        return [None] * len(needed)
    if request.needs_torch(pulled):
        primals = filled(tensors, tensors[: len(request.per_row)])
        outputs, pull_back, *_ = torch.func.vjp(eager_gradients(request), cotangent, *primals)
        return _spread(list(compress(pull_back(filled(pulled, outputs)), needed)), needed)
    # What a gradient is multiplied with is one more direction.
    further = (*tensors, *_spread(pulled, request.wanted))
    along = _Derivative.call(request.wanting(()), *further) if needed[0] else None
    return [along, *_pull_back(request, needed[1:], cotangent, further)]


@contextmanager
def in_outer_forward_mode() -> Iterator[None]:
    """Let an outer forward mode see inside a ``jvp`` rule, where torch would give it zeros.

    Leaving inference mode is torch's one public way to turn forward mode back on.
    """
    is_recording = torch.is_grad_enabled()
    with torch.inference_mode(False), torch.set_grad_enabled(is_recording):
        yield


def _nesting(rule: Callable[..., Any]) -> Callable[..., Any]:
    """A ``jvp`` rule, from a function of the request, the saved tensors and the tangents."""

    def jvp(ctx: Any, _: None, *tangents: Tensor | None) -> Any:
        with in_outer_forward_mode():
            primals = [None if each is None else unpack_dual(each).primal for each in ctx.saved_tensors]
            return rule(ctx.request, primals, tangents)

    return jvp


def _all_plain(request: Request, tensors: Tensors) -> Tensors:
    """The tensors as the kernels read them. Torch lets a tangent have another dtype than its operand."""
    dtype = request.simulator.dtype
    return [
        None if each is None else as_memory(each if each.dtype == dtype else each.to(dtype))
        for each in tensors
    ]


class _Composable(torch.autograd.Function):
    """A function of a `Request` and tensors, which ``torch.func`` can transform."""

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple, output: Any) -> None:
        ctx.request, *tensors = inputs
        ctx.set_materialize_grads(False)  # A tangent of None costs the kernel nothing.
        ctx.save_for_backward(*tensors)
        ctx.save_for_forward(*tensors)

    @classmethod
    def call(cls, request: Request, *tensors: Tensor | None) -> Any:
        """`apply`, or just `forward` where nothing could record the call."""
        if inside_transform() or in_forward_mode():
            return apply(cls, request, *tensors)
        is_recording = torch.is_grad_enabled()
        for each in tensors:
            if each is not None and ((is_recording and each.requires_grad) or is_transformed(each)):
                return apply(cls, request, *tensors)
        return cls.forward(request, *tensors)


class _Derivative(_Composable):
    """``(request, *tensors) -> outputs``, differentiated along each direction."""

    @staticmethod
    def forward(request: Request, *tensors: Tensor) -> Tensor:
        if len(tensors) > len(request.per_row):
            return request.jets().derivative(
                _all_plain(request, tensors), request.per_row, request.rows, request.shape
            )
        return request.first_order().forward(_all_plain(request, tensors), request.rows, request.shape)[0]

    @staticmethod
    def backward(ctx: Any, cotangent: Tensor | None) -> tuple[Tensor | None, ...]:
        if cotangent is None:
            return (None,) * len(ctx.needs_input_grad)
        return None, *_pull_back(ctx.request, ctx.needs_input_grad[1:], cotangent, ctx.saved_tensors)

    jvp = staticmethod(_nesting(_push_derivative))

    @staticmethod
    def vmap(info: Any, dims: tuple, request: Request, *tensors: Tensor) -> tuple[Tensor, int]:
        merged, folded = fold_all(request, tensors, dims[1:], info.batch_size)
        return _Derivative.call(merged, *folded), 0


class _Gradients(_Composable):
    """``(request, cotangent, *tensors) ->`` the gradient of `_Derivative` for each wanted operand."""

    @staticmethod
    def forward(request: Request, cotangent: Tensor, *tensors: Tensor) -> tuple:
        (cotangent, *plain), rows, wanted = (
            _all_plain(request, (cotangent, *tensors)),
            request.rows,
            request.wanted,
        )
        if len(tensors) > len(wanted):
            return tuple(request.jets().gradients(plain, request.per_row, rows, cotangent, wanted))
        kept = [] if request.kept is None else request.kept
        return tuple(compress(request.first_order().backward(plain, rows, cotangent, wanted, kept), wanted))

    @staticmethod
    def backward(ctx: Any, *pulled: Tensor) -> tuple[Tensor | None, ...]:
        return None, *_pull_gradients(ctx.request, ctx.needs_input_grad[1:], ctx.saved_tensors, pulled)

    jvp = staticmethod(_nesting(_push_gradients))

    @staticmethod
    def vmap(
        info: Any, dims: tuple, request: Request, cotangent: Tensor, *tensors: Tensor
    ) -> tuple[tuple[Tensor, ...], int]:
        merged, folded = fold_all(request, tensors, dims[2:], info.batch_size)
        stacked = cotangent.expand(merged.shape) if dims[1] is None else cotangent.movedim(dims[1], 0)
        gradients = _Gradients.call(merged, stacked, *folded)
        return unfold_gradients(request, gradients, tensors, dims[2:], info.batch_size), 0


def _push_both(request: Request, operands: Tensors, tangents: Tensors) -> tuple[Tensor, ...]:
    change = _push_derivative(request.wanting(()), operands, tangents)
    return change, *_push_gradients(request, [request.ones(), *operands], [None, *tangents])


class _OutputsAndGradients(_Composable):
    """``(request, *operands) ->`` the outputs, and the gradient of their sum for each wanted operand.

    Any gradient of a single output is a multiple of this one. Taking it at once saves ``torch.func`` a
    second simulation, and a second call, which costs more than a small circuit does.
    """

    jvp = staticmethod(_nesting(_push_both))

    @staticmethod
    def forward(request: Request, *operands: Tensor) -> tuple:
        simulator, plain, wanted = request.first_order(), _all_plain(request, operands), request.wanted
        output, kept = simulator.forward(plain, request.rows, request.shape, True)
        return output, *compress(
            simulator.backward(plain, request.rows, request.ones(), wanted, kept), wanted
        )

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple, output: Any) -> None:
        _Composable.setup_context(ctx, inputs, output)
        ctx.save_for_backward(*inputs[1:], *output[1:])

    @staticmethod
    def backward(ctx: Any, cotangent: Tensor | None, *pulled: Tensor) -> tuple[Tensor | None, ...]:
        request, needed, saved = ctx.request, ctx.needs_input_grad[1:], ctx.saved_tensors
        operands, gradients = saved[: len(needed)], saved[len(needed) :]
        direct: list[Tensor | None] = [None] * len(needed)
        if cotangent is not None and request.rows == 1 and needed == request.wanted:
            factor = cotangent.reshape(()) if cotangent.ndim else cotangent
            direct = _spread([factor * gradient for gradient in gradients], needed)
        elif cotangent is not None:
            direct = _gradients(request, needed, cotangent, operands)
        if not any_given(pulled):
            return None, *direct
        further: Tensors = _pull_gradients(request, (False, *needed), [request.ones(), *operands], pulled)[1:]
        return None, *(b if a is None else a + b for a, b in zip(direct, further, strict=True))

    @staticmethod
    def vmap(info: Any, dims: tuple, request: Request, *operands: Tensor) -> tuple[tuple[Tensor, ...], int]:
        merged, folded = fold_all(request, operands, dims[1:], info.batch_size)
        output, *gradients = _OutputsAndGradients.call(merged, *folded)
        return (output, *unfold_gradients(request, gradients, operands, dims[1:], info.batch_size)), 0
