"""One round of `SegmentGNN`'s messages as a compiled kernel, with its gradient.

In torch a round takes some twenty passes over the edges, and more backwards, which is longer than the
circuits take. The kernel serves first derivatives on the CPU. Each worker writes only rows of its own, so
the numbers do not depend on how many workers there are.
"""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numba import types
from torch import Tensor

from qtorch.engine import kernels, vectors
from qtorch.engine.autograd import as_memory
from qtorch.engine.kernels.primitive import KERNEL, inline
from qtorch.engine.kernels.spans import Ints, Scalars, numba_type
from qtorch.engine.numba_internals import c_function, keep_on_disk
from qtorch.engine.threads import Kernel
from qtorch.engine.vectors import add_to_row, read_row, total, vector_of, write_row
from qtorch.files import source_digest
from qtorch.torch_internals import is_plain

PARTS = 5
OWN, BEFORE, AFTER, INNER_RIVALS, OUTER_RIVALS = range(PARTS)
"""The rows that an edge network sees of each edge, in order."""
MAX_WIDTH = 128
"""Wider rows take long to compile, and their time goes to the linear maps."""
MIN_EDGES_PER_WORKER, CYCLES_PER_NUMBER = 1000, 8
SUM_AT_NODES, FILL_ROWS = range(2)


class Call(NamedTuple):
    """The tensors of a round. Those with rows of the hidden width are given by their addresses.

    ``sums`` has a row for the edges that leave each node, and then one for those that arrive at each. Going
    ``back``, ``seen`` holds its gradient, and the gradients at the end are filled in.
    """

    back: int
    workers: int
    nodes: int
    scores: Scalars
    edges: Ints
    pairs: Ints
    states: int
    gates: int
    sums: int
    seen: int
    of_scores: Scalars
    of_states: int
    of_gates: int


@inline
def _sum_at_nodes(like: tuple, call: Call, end: int) -> None:
    """Add up the messages, or the gradients of the rivals' sums, at the inner (0) or outer (1) ``end``."""
    first, nodes = end * call.nodes, call.edges[end * len(call.scores) :]
    for node in range(call.nodes):
        write_row(call.sums, first + node, vector_of(like))
    for edge in range(len(call.scores)):
        if call.back:
            added = read_row(like, call.seen, PARTS * edge + INNER_RIVALS + end)
        else:
            added = _message(like, call, edge)
        add_to_row(call.sums, first + nodes[edge], added)


@inline
def _sum_at(like: tuple, call: Call, edge: int, end: int) -> Any:
    return read_row(like, call.sums, end * call.nodes + call.edges[end * len(call.scores) + edge])


@inline
def _message(like: tuple, call: Call, edge: int) -> Any:
    return call.scores[edge] * read_row(like, call.states, edge)


@inline
def _send(like: tuple, call: Call, first: int, last: int) -> None:
    """Write what the edges from ``first`` to before ``last`` see."""
    for edge in range(first, last):
        row, message = PARTS * edge, _message(like, call, edge)
        write_row(call.seen, row + OWN, read_row(like, call.states, edge))
        write_row(call.seen, row + BEFORE, vector_of(like))
        write_row(call.seen, row + AFTER, vector_of(like))
        write_row(call.seen, row + INNER_RIVALS, _sum_at(like, call, edge, 0) - message)
        write_row(call.seen, row + OUTER_RIVALS, _sum_at(like, call, edge, 1) - message)
    count = len(call.pairs) >> 1
    for pair in range(count):
        inner, outer, gate = call.pairs[pair], call.pairs[count + pair], read_row(like, call.gates, pair)
        if first <= outer < last:
            add_to_row(call.seen, PARTS * outer + BEFORE, _message(like, call, inner) * gate)
        if first <= inner < last:
            add_to_row(call.seen, PARTS * inner + AFTER, _message(like, call, outer) * gate)


@inline
def _pull_back(like: tuple, call: Call, first: int, last: int) -> None:
    """Write the gradients of these edges, and of the pairs that start with one of them.

    Until the last pass, ``of_states`` gathers the gradient of the messages.
    """
    for edge in range(first, last):
        at_inner = _sum_at(like, call, edge, 0) - read_row(like, call.seen, PARTS * edge + INNER_RIVALS)
        at_outer = _sum_at(like, call, edge, 1) - read_row(like, call.seen, PARTS * edge + OUTER_RIVALS)
        write_row(call.of_states, edge, at_inner + at_outer)
    count = len(call.pairs) >> 1
    for pair in range(count):
        inner, outer, gate = call.pairs[pair], call.pairs[count + pair], read_row(like, call.gates, pair)
        of_inward = read_row(like, call.seen, PARTS * inner + AFTER)
        if first <= outer < last:
            add_to_row(call.of_states, outer, of_inward * gate)
        if first <= inner < last:
            of_outward = read_row(like, call.seen, PARTS * outer + BEFORE)
            add_to_row(call.of_states, inner, of_outward * gate)
            of_gate = of_outward * _message(like, call, inner) + of_inward * _message(like, call, outer)
            write_row(call.of_gates, pair, of_gate)
    for edge in range(first, last):
        of_message, of_own = (
            read_row(like, call.of_states, edge),
            read_row(like, call.seen, PARTS * edge + OWN),
        )
        call.of_scores[edge] = total(of_message * read_row(like, call.states, edge))
        write_row(call.of_states, edge, of_own + call.scores[edge] * of_message)


@cache
def _compiled(bits: int, width: int) -> tuple[Kernel, Any]:
    """The kernel for rows of this precision and width, and the C function that it points to."""
    like = (np.dtype(f"float{bits}").type(0),) * width

    def run_round(_: int, calls: Any, worker: int, task: int, __: int) -> int:
        call = calls[0]
        count = len(call.scores)
        first, last = count * worker // call.workers, count * (worker + 1) // call.workers
        if task == SUM_AT_NODES:
            for end in range(worker, 2, call.workers):
                _sum_at_nodes(like, call, end)
        elif call.back:
            _pull_back(like, call, first, last)
        else:
            _send(like, call, first, last)
        return 0

    table = types.CPointer(numba_type(Call, bits, False))
    compiled = c_function(run_round, types.int64(types.int64, table, *[types.int64] * 3), **KERNEL)
    keep_on_disk(compiled, f"{source_digest(kernels, vectors, Path(__file__))} {bits} {width}")
    compiled.compile()
    return Kernel(compiled, 0), compiled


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
        _run(tensors, node_count, seen, ())
        return seen

    @staticmethod
    def backward(ctx: Any, of_seen: Tensor) -> tuple[Tensor | None, ...]:
        tensors = ctx.saved_tensors
        if torch.is_grad_enabled() or not is_plain(of_seen):
            return None, None, *torch.func.vjp(ctx.twin, *tensors[:3])[1](of_seen), None, None
        gradients = tuple(each.new_empty(each.shape) for each in tensors[:3])
        _run(tensors, ctx.node_count, as_memory(of_seen), gradients)
        return None, None, *gradients, None, None


def _run(tensors: tuple[Tensor, ...], node_count: int, seen: Tensor, gradients: tuple[Tensor, ...]) -> None:
    scores, states, gates, edges, pairs = map(as_memory, tensors)
    sums = states.new_empty(2 * node_count, states.shape[1])
    workers = max(1, min(torch.get_num_threads(), len(states) // MIN_EDGES_PER_WORKER))
    of_scores, of_states, of_gates = [each.data_ptr() for each in gradients] or (0, 0, 0)
    words = [bool(gradients), workers, node_count]
    words += [word for each in (scores, edges, pairs) for word in (each.data_ptr(), each.numel())]
    words += [each.data_ptr() for each in (states, gates, sums, seen)]
    call = np.array([*words, of_scores, len(scores), of_states, of_gates], np.int64)
    kernel, _ = _compiled(8 * states.itemsize, states.shape[1])
    for task in (SUM_AT_NODES, FILL_ROWS):
        kernel.at_once(call.ctypes.data, workers, task, cycles=CYCLES_PER_NUMBER * states.numel())
