"""One round of `SegmentGNN`'s messages as a compiled kernel, with its gradient.

In torch a round takes some twenty passes over the edges, and more backwards, which is longer than the
circuits take. The kernels serve first derivatives on the CPU. They take the tables with a row for each edge,
pair or node by their addresses.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from qtorch.engine.autograd import as_memory
from qtorch.engine.vectors import add_to_row, read_row, total, with_vectors, write_row
from qtorch.torch_internals import is_plain

PARTS = 5
OWN, BEFORE, AFTER, INNER_RIVALS, OUTER_RIVALS = range(PARTS)
"""The rows that an edge network sees of each edge, in order."""
MAX_WIDTH = 128
"""Wider rows take long to compile, and their time goes to the linear maps."""


@with_vectors
def _send(
    like: tuple, scores: Any, edges: Any, pairs: Any, states: int, gates: int, sums: int, seen: int
) -> None:
    """Fill ``seen``. ``sums`` starts as zeros, with one row for each node's leaving and arriving edges."""
    for edge in range(len(scores)):
        message = scores[edge] * read_row(like, states, edge)
        add_to_row(sums, 2 * edges[0, edge], message)
        add_to_row(sums, 2 * edges[1, edge] + 1, message)
    for edge in range(len(scores)):
        state, first = read_row(like, states, edge), PARTS * edge
        message = scores[edge] * state
        write_row(seen, first + OWN, state)
        write_row(seen, first + BEFORE, 0 * state)
        write_row(seen, first + AFTER, 0 * state)
        write_row(seen, first + INNER_RIVALS, read_row(like, sums, 2 * edges[0, edge]) - message)
        write_row(seen, first + OUTER_RIVALS, read_row(like, sums, 2 * edges[1, edge] + 1) - message)
    for pair in range(pairs.shape[1]):
        inner, outer, gate = pairs[0, pair], pairs[1, pair], read_row(like, gates, pair)
        add_to_row(seen, PARTS * outer + BEFORE, scores[inner] * read_row(like, states, inner) * gate)
        add_to_row(seen, PARTS * inner + AFTER, scores[outer] * read_row(like, states, outer) * gate)


@with_vectors
def _pull_back(
    like: tuple,
    scores: Any,
    edges: Any,
    pairs: Any,
    states: int,
    gates: int,
    sums: int,
    of_seen: int,
    of_scores: Any,
    of_states: int,
    of_gates: int,
) -> None:
    """Fill the gradients. Until the last pass, ``of_states`` gathers the gradient of the messages."""
    for edge in range(len(scores)):
        at_inner = read_row(like, of_seen, PARTS * edge + INNER_RIVALS)
        at_outer = read_row(like, of_seen, PARTS * edge + OUTER_RIVALS)
        add_to_row(sums, 2 * edges[0, edge], at_inner)
        add_to_row(sums, 2 * edges[1, edge] + 1, at_outer)
        write_row(of_states, edge, -(at_inner + at_outer))
    for pair in range(pairs.shape[1]):
        inner, outer, gate = pairs[0, pair], pairs[1, pair], read_row(like, gates, pair)
        of_outward = read_row(like, of_seen, PARTS * outer + BEFORE)
        of_inward = read_row(like, of_seen, PARTS * inner + AFTER)
        add_to_row(of_states, inner, of_outward * gate)
        add_to_row(of_states, outer, of_inward * gate)
        outward = scores[inner] * read_row(like, states, inner)
        inward = scores[outer] * read_row(like, states, outer)
        write_row(of_gates, pair, of_outward * outward + of_inward * inward)
    for edge in range(len(scores)):
        of_rivals = read_row(like, sums, 2 * edges[0, edge]) + read_row(like, sums, 2 * edges[1, edge] + 1)
        of_message = read_row(like, of_states, edge) + of_rivals
        of_scores[edge] = total(of_message * read_row(like, states, edge))
        write_row(of_states, edge, read_row(like, of_seen, PARTS * edge + OWN) + scores[edge] * of_message)


def suits_kernel(
    scores: Tensor, states: Tensor, gates: Tensor, edges: Tensor, pairs: Tensor, node_count: int
) -> bool:
    """Whether `Round` can take these tensors. It checks no shape and no index itself."""
    if torch.compiler.is_compiling() or not all(map(is_plain, (scores, states, gates, edges, pairs))):
        return False
    edge_count, width = len(states), states.shape[-1]
    return (
        scores.dtype == states.dtype == gates.dtype in (torch.float32, torch.float64)
        and 0 < width <= MAX_WIDTH
        and (scores.shape, states.shape[1:], gates.shape[1:]) == ((edge_count, 1), (width,), (width,))
        and _are_links(edges, edge_count, node_count)
        and _are_links(pairs, len(gates), edge_count)
    )


def _are_links(links: Tensor, count: int, ends: int) -> bool:
    if links.dtype != torch.int64 or links.shape != (2, count):
        return False
    return not count or links.numpy().view(np.uint64).max() < ends  # A negative index becomes a huge one.


class Round(torch.autograd.Function):
    """What the edge networks see, (E, 5 × hidden). ``twin(scores, states, gates)`` is the same in torch."""

    @staticmethod
    def forward(ctx: Any, twin: Callable[..., Tensor], node_count: int, *tensors: Tensor) -> Tensor:
        """The tensors are those of `suits_kernel`."""
        ctx.twin, ctx.node_count, states = twin, node_count, tensors[1]
        ctx.save_for_backward(*tensors)
        seen = states.new_empty(len(states), PARTS * states.shape[1])
        _run(_send, tensors, node_count, seen.data_ptr())
        return seen

    @staticmethod
    def backward(ctx: Any, of_seen: Tensor) -> tuple[Tensor | None, ...]:
        tensors = ctx.saved_tensors
        if torch.is_grad_enabled() or not is_plain(of_seen):
            return None, None, *torch.func.vjp(ctx.twin, *tensors[:3])[1](of_seen), None, None
        of_seen = as_memory(of_seen)
        of_scores, of_states, of_gates = (each.new_empty(each.shape) for each in tensors[:3])
        tables = of_seen.data_ptr(), of_scores.numpy().ravel(), of_states.data_ptr(), of_gates.data_ptr()
        _run(_pull_back, tensors, ctx.node_count, *tables)
        return None, None, of_scores, of_states, of_gates, None, None


def _run(kernel: Callable[..., None], tensors: tuple[Tensor, ...], node_count: int, *results: Any) -> None:
    scores, states, gates, edges, pairs = map(as_memory, tensors)
    sums, numbers = states.new_zeros(2 * node_count, states.shape[1]), scores.numpy(force=True).ravel()
    like = (numbers.dtype.type(0),) * states.shape[1]
    tables = states.data_ptr(), gates.data_ptr(), sums.data_ptr()
    kernel(like, numbers, edges.numpy(), pairs.numpy(), *tables, *results)
