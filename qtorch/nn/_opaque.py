"""Present a layer to ``torch.compile`` as one operator, which runs the layer as usual, guards included."""

import itertools
import uuid
import weakref
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from qtorch.circuit.guards import Guard

if TYPE_CHECKING:
    from qtorch.nn.layer import QuantumLayer

_layers: weakref.WeakValueDictionary[str, "QuantumLayer"] = weakref.WeakValueDictionary()
_graphs: dict[int, tuple[Tensor, list[Tensor]]] = {}
_tickets = itertools.count()
_AUTOGRAD_KEYS = [
    getattr(torch._C.DispatchKey, name) for name in ("AutogradFunctionality", "ADInplaceOrView")
]


def register(layer: "QuantumLayer") -> str:
    """A name for the layer, since an operator cannot take an object."""
    _layers[handle := uuid.uuid4().hex] = layer
    return handle


def call(layer: "QuantumLayer", inputs: Tensor, weights: list[Tensor]) -> Tensor:
    """The layer's output, as the compiler traces it."""
    _find_closed_over(layer._handle)
    tensors = [inputs, *weights, *layer._closed_over]
    return _forward(
        layer._handle, tensors, [torch.is_grad_enabled() and each.requires_grad for each in tensors]
    )[0]


def _find_closed_over(handle: str) -> None:
    """Closed-over parameters must be arguments of the operator to get gradients."""
    _layers[handle]._closed_over = tuple(Guard(_layers[handle].qnode.func).parameters)


# The mark of `torch.compiler.assume_constant_result`, which would import the whole compiler.
vars(_find_closed_over)["_dynamo_marked_constant"] = True


def _with_autograd() -> Any:
    """Operators run below autograd, and these two need it back."""
    excluded = torch._C._dispatch_tls_local_exclude_set()
    for key in _AUTOGRAD_KEYS:
        excluded = excluded.remove(key)
    return torch._C._ForceDispatchKeyGuard(torch._C._dispatch_tls_local_include_set(), excluded)


@torch.library.custom_op("qtorch::layer", mutates_args=())
def _forward(handle: str, tensors: list[Tensor], wanted: list[bool]) -> tuple[Tensor, Tensor]:
    """The output, and a ticket that keeps its autograd graph alive for the backward operator."""
    layer, ticket = _layers[handle], torch.tensor(number := next(_tickets))
    own = len(tensors) - len(layer._closed_over)
    with _with_autograd(), torch.set_grad_enabled(any(wanted)):
        leaves = [
            each.detach().requires_grad_(want) for each, want in zip(tensors[:own], wanted, strict=False)
        ]
        output = layer._run(leaves[0], leaves[1:])
    if list(map(id, layer._prepare(leaves[0], leaves[1:]).guard.parameters)) != list(
        map(id, layer._closed_over)
    ):
        raise RuntimeError(
            "A parameter that the circuit closes over was replaced after torch.compile. "
            "Call torch.compiler.reset(), or pass it to the circuit as a weight or an input."
        )
    if any(wanted):
        _graphs[number] = output, list(itertools.compress([*leaves, *layer._closed_over], wanted))
        weakref.finalize(ticket.untyped_storage(), _graphs.pop, number)
    return output.detach().clone(memory_format=torch.contiguous_format), ticket


@_forward.register_fake
def _(handle: str, tensors: list[Tensor], wanted: list[bool]) -> tuple[Tensor, Tensor]:
    inputs = tensors[0]
    layer, device = _layers[handle], inputs.device
    kinds = [((0, *map(int, inputs.shape[-1:])), inputs.dtype)]
    kinds += [(tuple(map(int, each.shape)), each.dtype) for each in tensors[1 : 1 + len(layer._names)]]

    def run_no_rows() -> Tensor:
        rows, *weights = (torch.ones(shape, dtype=dtype, device=device) for shape, dtype in kinds)
        return layer._run(rows, weights)

    with ThreadPoolExecutor(1) as thread:  # A new thread has none of the compiler's modes.
        empty = thread.submit(run_no_rows).result()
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
    with _with_autograd():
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
