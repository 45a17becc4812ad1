"""Present a compiled layer to ``torch.compile`` as one operator, which runs the layer as usual.

The compiler postpones assignments until its graph has run. A layer whose function could see one of them, or
is replayed, must therefore run outside the graph.
"""

import itertools
import operator
import uuid
import weakref
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from qtorch.torch_internals import constant_for_compiler, postponed_changes, with_autograd


class _Entry:
    """A layer, and the tensors that its function closed over when the compiler last looked."""

    def __init__(self, layer: Any) -> None:
        self.layer = weakref.ref(layer)
        self.closed_over: tuple[Tensor, ...] = ()


_entries: dict[str, _Entry] = {}
_graphs: dict[int, tuple[Tensor, list[Tensor]]] = {}
_tickets = itertools.count()


def register(layer: Any) -> str:
    """A name for a `QuantumLayer`, since an operator cannot take an object."""
    _entries[handle := uuid.uuid4().hex] = _Entry(layer)
    weakref.finalize(layer, _entries.pop, handle)
    return handle


def call(handle: str, inputs: Tensor, weights: list[Tensor]) -> Tensor | None:
    """The layer's output, as the compiler traces it, or None if it cannot be one operator."""
    if not _is_one_operator(
        handle, _kinds([inputs, *weights]), inputs.device, torch.compiler.is_dynamo_compiling()
    ):
        return None
    tensors = [inputs, *weights, *_entries[handle].closed_over]
    return _forward(handle, tensors, [torch.is_grad_enabled() and each.requires_grad for each in tensors])[0]


def _kinds(tensors: Sequence[Tensor]) -> list[tuple[tuple[int, ...], torch.dtype]]:
    """The shapes and dtypes of the inputs, with no rows, and of the weights. The graph depends on them."""
    shapes = [(0, *tensors[0].shape[-1:]), *(each.shape for each in tensors[1:])]
    return [
        (tuple(map(operator.index, shape)), each.dtype) for shape, each in zip(shapes, tensors, strict=True)
    ]


def _on_no_rows(method: Callable[..., Any], kinds: list, device: torch.device) -> Any:
    def run() -> Any:
        rows, *weights = (torch.ones(shape, dtype=dtype, device=device) for shape, dtype in kinds)
        return method(rows, weights)

    return outside_the_graph(run)


def outside_the_graph(function: Callable[[], Any]) -> Any:
    """Call a function on real tensors, in a new thread, which has none of the compiler's modes."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(function).result()


@constant_for_compiler
def _is_one_operator(handle: str, kinds: list, device: torch.device, postpones: bool) -> bool:
    entry = _entries[handle]
    layer: Any = entry.layer()
    circuit, choice, _ = _on_no_rows(layer._prepare, kinds, device)
    if circuit.execution != "compiled" or layer.batch == "whole":
        return False
    entry.closed_over = tuple(choice.guard.tensors)  # As arguments they get gradients, and arrive up to date.
    names, holders = postponed_changes() if postpones else (set(), set())
    return names.isdisjoint(choice.guard.names | choice.guard.globals) and holders.isdisjoint(
        choice.guard.holders
    )


@contextmanager
def _holding(tensors: Sequence[Tensor], values: Sequence[Tensor]) -> Iterator[None]:
    """Let tensors hold the values that the graph has for them. It writes those back only at its end."""
    changed = [
        (each, each.data, value) for each, value in zip(tensors, values, strict=True) if each is not value
    ]
    for tensor, _, value in changed:
        tensor.data = value.detach()
    try:
        yield
    finally:
        for tensor, own, _ in changed:
            tensor.data = own


@torch.library.custom_op("qtorch::layer", mutates_args=())
def _forward(handle: str, tensors: list[Tensor], wanted: list[bool]) -> tuple[Tensor, Tensor]:
    """The output, and a ticket that keeps its autograd graph alive for the backward operator."""
    layer: Any = _entries[handle].layer()
    closed_over, ticket = _entries[handle].closed_over, torch.tensor(number := next(_tickets))
    own = len(tensors) - len(closed_over)
    with with_autograd(), torch.set_grad_enabled(any(wanted)), _holding(closed_over, tensors[own:]):
        leaves = [
            each.detach().requires_grad_(want) for each, want in zip(tensors[:own], wanted, strict=False)
        ]
        output = layer._run(leaves[0], leaves[1:])
        guard = layer._prepare(leaves[0], leaves[1:])[1].guard
    if guard and any(
        each.requires_grad and not any(each is old for old in closed_over) for each in guard.tensors
    ):
        raise RuntimeError(
            "A parameter that the circuit closes over was replaced after torch.compile. "
            "Call torch.compiler.reset(), or pass it to the circuit as a weight or an input."
        )
    if any(wanted):
        _graphs[number] = output, list(itertools.compress([*leaves, *closed_over], wanted))
        weakref.finalize(ticket.untyped_storage(), _graphs.pop, number)
    return output.detach().clone(memory_format=torch.contiguous_format), ticket


@_forward.register_fake
def _(handle: str, tensors: list[Tensor], wanted: list[bool]) -> tuple[Tensor, Tensor]:
    layer: Any = _entries[handle].layer()
    inputs, own = tensors[0], len(tensors) - len(_entries[handle].closed_over)
    empty = _on_no_rows(layer._run, _kinds(tensors[:own]), inputs.device)
    axis = empty.shape.index(0)
    output = inputs.new_empty(
        (*empty.shape[:axis], *inputs.shape[:-1], *empty.shape[axis + 1 :]), dtype=empty.dtype
    )
    return output, torch.empty((), dtype=torch.long)


@torch.library.custom_op("qtorch::layer_backward", mutates_args=())
def _backward(ticket: Tensor, cotangent: Tensor, like: list[Tensor]) -> list[Tensor]:
    output, leaves = _graphs[int(ticket)]
    if not output.requires_grad:
        return [each.new_zeros(each.shape) for each in like]
    with with_autograd():
        gradients = torch.autograd.grad(output, leaves, cotangent, retain_graph=True, materialize_grads=True)
    return [each.clone(memory_format=torch.contiguous_format) for each in gradients]


@_backward.register_fake
def _(ticket: Tensor, cotangent: Tensor, like: list[Tensor]) -> list[Tensor]:
    return [each.new_empty(each.shape) for each in like]


def _remember(ctx: Any, inputs: tuple, output: tuple[Tensor, Tensor]) -> None:
    _, tensors, ctx.wanted = inputs
    ctx.save_for_backward(output[1], *itertools.compress(tensors, ctx.wanted))


def _differentiate(ctx: Any, cotangent: Tensor, _: Tensor) -> tuple:
    ticket, *like = ctx.saved_tensors
    gradients = iter(_backward(ticket, cotangent, like))
    return None, [next(gradients) if want else None for want in ctx.wanted], None


_forward.register_autograd(_differentiate, setup_context=_remember)
