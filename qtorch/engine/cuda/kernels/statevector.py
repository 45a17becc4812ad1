"""The state-vector kernel. A block does the actions of the CPU's plan for each of its groups of rows.

A small state takes one launch for all actions. Parts that share a large state cannot wait for each other
inside a kernel, so there each action is a launch of its own.
"""

from collections.abc import Sequence
from typing import NamedTuple

from qtorch.engine.cuda.kernels import warps
from qtorch.engine.cuda.kernels.feed import (
    Call,
    RowSpace,
    ThreadGroup,
    clear_together,
    load_feed,
    load_shared,
    row_space,
    store_slopes,
    whole_block,
)
from qtorch.engine.cuda.kernels.gates import StageGates
from qtorch.engine.cuda.kernels.measure import measure_outcomes, measure_paulis, seed_outcomes, seed_paulis
from qtorch.engine.cuda.kernels.memory import shared_memory
from qtorch.engine.cuda.kernels.prepare import NORM, load_start, store_start_gradient, sum_norm, sum_radial
from qtorch.engine.cuda.kernels.rows import RowThread, this_thread
from qtorch.engine.cuda.kernels.stages import apply_stage, copy_together, tile_space, undo_stage
from qtorch.engine.cuda.kernels.views import interleaved
from qtorch.engine.cuda.kernels.warps import barrier, block_count, block_number
from qtorch.engine.kernels import statevector as cpu
from qtorch.engine.kernels.feed import CLOSE, OPEN, Feed
from qtorch.engine.kernels.loops import every
from qtorch.engine.kernels.matrices import build_matrix, distribute_torque
from qtorch.engine.kernels.prepare import wants_gradient
from qtorch.engine.kernels.primitive import inline, trailing_zeros
from qtorch.engine.kernels.spans import Span
from qtorch.engine.kernels.statevector import Action, StatePlan


class GpuStatePlan(NamedTuple):
    """The CPU's plan, and the gates of each of its stages as a GPU thread reads them."""

    plan: StatePlan
    gates: Sequence[StageGates]


@inline
def build_gates(feed: Feed, gates: Span, space: RowSpace, threads: ThreadGroup) -> None:
    """Build the matrices of a feed's gates, and zero its slopes."""
    clear_together(space.slopes, feed.first, feed.end, threads)
    for index in every(threads.rank, len(gates), threads.size):
        build_matrix(gates[index], space)


@inline
def store_gate_gradients(
    feed: Feed, gates: Span, call: Call, space: RowSpace, row: int, threads: ThreadGroup
) -> None:
    """Carry the torques of a feed's gates back to the gradients."""
    for index in every(threads.rank, len(gates), threads.size):
        distribute_torque(gates[index], space)
    barrier(threads.size)
    store_slopes(feed, call, space, row, threads, 0)


@inline
def vectors_of(plan: StatePlan, call: Call, thread: RowThread) -> tuple[Span, Span]:
    """A team's state and its adjoint. Checkpoints follow the state. On chip, both follow the two tiles."""
    size, own = plan.packs * thread.teams, block_number() >> trailing_zeros(thread.parts)
    state, adjoint = call.states[own * (1 + plan.checkpoints) * size :], call.adjoints[own * size :]
    if call.on_chip:
        chip = shared_memory(call.states)
        state, adjoint = chip[2 * size :], chip[3 * size :]
    return interleaved(state, 0, thread.team, thread.teams, 0), interleaved(
        adjoint, 0, thread.team, thread.teams, 0
    )


@inline
def perform(
    plan: StatePlan, gates: Sequence[StageGates], call: Call, action: Action, thread: RowThread
) -> None:
    """Do one action on one row."""
    kind, threads, space = action.kind, thread.in_block, row_space(call, thread.team, thread.teams)
    state, adjoint = vectors_of(plan, call, thread)
    checkpoint = state[(1 + action.item) * plan.packs if plan.checkpoints else 0 :]
    output = call.tensors[len(call.tensors) - 1]

    if kind == cpu.LOAD_ROW:
        load_feed(plan.per_row, call, space.values, thread.row, threads)
        build_gates(plan.per_row, plan.per_row_gates, space, threads)
        clear_together(space.slopes, plan.output.first, plan.output.end, threads)
        if call.backward:
            load_feed(plan.output, call, space.values, thread.row, threads)
    elif kind == cpu.CLEAR:
        clear_together(state, 0, plan.packs, thread.in_grid)
        if plan.start.length:
            sum_norm(plan.start, call, state[0], thread, NORM)
    elif kind == cpu.START:
        load_start(plan.start, call, state, thread)
    elif kind == cpu.SAVE_CHECKPOINT:
        copy_together(state, checkpoint, plan.packs, thread.in_grid)
    elif kind == cpu.APPLY:
        apply_stage(plan.stages[action.item], gates[action.item], tile_space(call, thread), state, thread)
    elif kind == cpu.MEASURE_PAULIS:
        measure_paulis(plan.paulis, call, state, thread)
    elif kind == cpu.MEASURE_OUTCOMES:
        measure_outcomes(plan.marginals[action.item], output, state, thread)
    elif kind == cpu.STORE_OUTPUTS:
        store_slopes(plan.output, call, space, thread.row, threads, 0)
    elif kind == cpu.SEED_PAULIS:
        seed_paulis(plan.paulis, call, space.values, state, adjoint, thread)
    elif kind == cpu.SEED_OUTCOMES:
        seed_outcomes(plan.marginals[action.item], output, state, adjoint, thread)
    elif kind == cpu.UNDO:
        undo_stage(
            plan.stages[action.item],
            gates[action.item],
            tile_space(call, thread),
            checkpoint,
            adjoint,
            thread,
            plan.checkpoints,
        )
    elif kind == cpu.START_GRADIENT and wants_gradient(plan.start, call.tensors):
        sum_radial(plan.start, call, adjoint, thread)
    elif kind == cpu.STORE_GRADIENTS:
        if wants_gradient(plan.start, call.tensors):
            store_start_gradient(plan.start, call, adjoint, thread)
        store_gate_gradients(plan.per_row, plan.per_row_gates, call, space, thread.row, threads)


def run_state_vector(
    plans: Sequence[GpuStatePlan],
    calls: Sequence[Call],
    task: int,
    first_action: int,
    end_action: int,
    first_group: int,
    end_group: int,
) -> None:
    """Do a range of actions on a range of groups. ``task`` may ask to `OPEN` before and to `CLOSE` after."""
    if task & OPEN:
        shared = row_space(calls[0], 0, 1)
        load_shared(plans[0].plan.shared, calls[0], shared.values)
        build_gates(plans[0].plan.shared, plans[0].plan.shared_gates, shared, whole_block())
        barrier(warps.THREADS)

    # The tables are read afresh for each action, which leaves the registers to the gates.
    shift = trailing_zeros(calls[0].parts)
    for group in every(first_group + (block_number() >> shift), end_group, block_count() >> shift):
        for step in range(first_action, end_action):
            thread = this_thread(calls[0], group)
            perform(plans[0].plan, plans[0].gates, calls[0], plans[0].plan.actions[step], thread)
            barrier(thread.in_block.size)

    if task & CLOSE:
        barrier(warps.THREADS)
        shared = row_space(calls[0], 0, 1)
        store_gate_gradients(
            plans[0].plan.shared, plans[0].plan.shared_gates, calls[0], shared, 0, whole_block()
        )
