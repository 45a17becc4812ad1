"""Run a stage: a team copies a tile into shared memory, applies many gates to it, and copies it back."""

from typing import NamedTuple

from qtorch.engine.cuda.kernels import warps
from qtorch.engine.cuda.kernels.feed import Call, ThreadGroup, view_of
from qtorch.engine.cuda.kernels.gates import (
    GATE_WORDS,
    GateSpace,
    StageGates,
    apply_gate,
    gate_space,
    read_gate,
    undo_gate,
)
from qtorch.engine.cuda.kernels.memory import int32, shared_memory
from qtorch.engine.cuda.kernels.rows import RowThread
from qtorch.engine.cuda.kernels.views import interleaved
from qtorch.engine.cuda.kernels.warps import barrier, thread_number
from qtorch.engine.kernels.gates import DENSE, Sweep, apply_dense, undo_dense
from qtorch.engine.kernels.loops import every
from qtorch.engine.kernels.primitive import inline, trailing_zeros
from qtorch.engine.kernels.spans import Amplitude, Span
from qtorch.engine.kernels.stages import Stage, position


class TileSpace(NamedTuple):
    """A thread's memory for a stage. The views are those that a dense gate uses of the CPU's `Workspace`."""

    values: Span
    slopes: Span
    tile: Span
    adjoint_tile: Span
    column: Span
    history: Span
    for_gates: GateSpace


@inline
def tile_space(call: Call, thread: RowThread) -> TileSpace:
    """A thread's `TileSpace`. The two tiles take the start of the block's shared memory."""
    team, teams, tile = thread.team, thread.teams, shared_memory(call.states)
    adjoint_tile = tile[call.tile * teams :]
    return TileSpace(
        view_of(call.reals, call.values, team, teams, 0),
        view_of(call.reals, call.slopes, team, teams, 0),
        interleaved(tile, 0, team, teams, 0),
        interleaved(adjoint_tile, 0, team, teams, 0),
        view_of(call.amplitudes, call.column, thread_number(), warps.THREADS, 0),
        view_of(call.amplitudes, call.history, team, teams, 0),
        gate_space(call, thread, tile, adjoint_tile),
    )


@inline
def own_share(sweep: Sweep, threads: ThreadGroup) -> Sweep:
    """One thread's stretch of a dense gate's sweep.

    The sweep's strides descend, so stretches go by the rank with its bits reversed. Then neighbouring threads
    differ in the smallest stride, and read different banks of the shared memory.
    """
    form, place, start, length, steps, flip, sign, mask, bits, offsets, imaginary, lossy = sweep
    shift, stretch = trailing_zeros(threads.size), 0
    for bit in range(shift):
        stretch = stretch << 1 | threads.rank >> bit & 1
    first, end = length * stretch >> shift, length * (stretch + 1) >> shift
    start ^= position(steps, first)
    return Sweep(form, place, start, end - first, steps, flip, sign, mask, bits, offsets, imaginary, lossy)


@inline
def copy_together(source: Span, target: Span, size: int, threads: ThreadGroup) -> None:
    """Copy this thread's share of ``size`` amplitudes."""
    for index in every(threads.rank, size, threads.size):
        target[index] = source[index]


@inline
def read_four(stage: Stage, vector: Span, base: int, t: int, step: int) -> tuple:
    """The amplitudes of four positions of a tile, from ``t`` on. Past its end they wrap around."""
    places, last = stage.places, len(stage.places) - 1
    return (
        vector[base + places[t & last]],
        vector[base + places[t + step & last]],
        vector[base + places[t + 2 * step & last]],
        vector[base + places[t + 3 * step & last]],
    )


@inline
def put(stage: Stage, tile: Span, t: int, value: Amplitude, after_stage: int) -> None:
    """Store the amplitude read at ``t``. One from ``after_stage`` goes back to where the gates left it."""
    if t < len(stage.places):
        if after_stage:
            tile[stage.sources[t]] = value * stage.signs[t]
        else:
            tile[t] = value


@inline
def put_four(stage: Stage, tile: Span, t: int, step: int, values: tuple, after_stage: int) -> None:
    """Store the four amplitudes of `read_four`."""
    put(stage, tile, t, values[0], after_stage)
    put(stage, tile, t + step, values[1], after_stage)
    put(stage, tile, t + 2 * step, values[2], after_stage)
    put(stage, tile, t + 3 * step, values[3], after_stage)


@inline
def fetch(stage: Stage, vector: Span, tile: Span, base: int, threads: ThreadGroup, after_stage: int) -> None:
    """Fill a tile. A thread asks for eight amplitudes before it waits for one, which hides the latency."""
    step = threads.size
    for t in every(threads.rank, len(stage.places), 8 * step):
        early = read_four(stage, vector, base, t, step)
        late = read_four(stage, vector, base, t + 4 * step, step)
        put_four(stage, tile, t, step, early, after_stage)
        put_four(stage, tile, t + 4 * step, step, late, after_stage)


@inline
def evolve_tile(
    stage: Stage, gates: StageGates, space: TileSpace, state: Span, number: int, keep_history: int
) -> int:
    """Copy the tile with this ``number`` from the state, and apply the stage's gates to it.

    A noise channel cannot be undone, so ``keep_history`` saves a copy of the tile before each one.
    The result is the number of amplitudes saved.
    """
    size, threads, saved, step = len(stage.places), space.for_gates.threads, 0, int32(0)
    fetch(stage, state, space.tile, position(stage.steps, number), threads, 0)
    barrier(threads.size)
    while step < int32(len(stage.sweeps)):
        gate = read_gate(gates.words[int32(step * GATE_WORDS) :])
        if gate.form >= DENSE:
            if keep_history and stage.sweeps[step].lossy:
                copy_together(space.tile, space.history[saved:], size, threads)
                barrier(threads.size)
                saved += size
            apply_dense(own_share(stage.sweeps[step], threads), space, space.tile, False)
        elif int32(number & gate.mask) == gate.bits:
            apply_gate(gate, gates.starts, space.for_gates)
        barrier(threads.size)
        step = int32(step + 1)
    return saved


@inline
def apply_stage(stage: Stage, gates: StageGates, space: TileSpace, state: Span, thread: RowThread) -> None:
    """Apply a stage to this part's share of the tiles."""
    threads = thread.in_block
    for number in every(thread.part, stage.tiles, thread.parts):
        evolve_tile(stage, gates, space, state, number, 0)
        base = position(stage.steps, number)
        for t in every(threads.rank, len(stage.places), threads.size):
            state[base + stage.places[t]] = space.tile[stage.sources[t]] * stage.signs[t]
        barrier(threads.size)


@inline
def undo_gates(stage: Stage, gates: StageGates, space: TileSpace, number: int, saved: int) -> None:
    """Undo a stage's gates in the two tiles, last first. ``saved`` is the result of `evolve_tile`."""
    size, threads, step = len(stage.places), space.for_gates.threads, int32(len(stage.sweeps))
    while step:
        step = int32(step - 1)
        gate = read_gate(gates.words[int32(step * GATE_WORDS) :])
        if gate.form >= DENSE:
            if stage.sweeps[step].lossy:
                saved -= size
                copy_together(space.history[saved:], space.tile, size, threads)
                barrier(threads.size)
            undo_dense(own_share(stage.sweeps[step], threads), space)
        elif int32(number & gate.mask) == gate.bits:
            undo_gate(gate, gates.starts, space.for_gates)
        barrier(threads.size)


@inline
def undo_stage(
    stage: Stage,
    gates: StageGates,
    space: TileSpace,
    state: Span,
    adjoint: Span,
    thread: RowThread,
    lossy: int,
) -> None:
    """Undo a stage in this part's share of the tiles. If ``lossy``, ``state`` is a checkpoint before it."""
    threads = thread.in_block
    for number in every(thread.part, stage.tiles, thread.parts):
        base = position(stage.steps, number)
        saved = evolve_tile(stage, gates, space, state, number, 1) if lossy else 0
        fetch(stage, adjoint, space.adjoint_tile, base, threads, 1)
        if not lossy:
            fetch(stage, state, space.tile, base, threads, 1)
        barrier(threads.size)
        undo_gates(stage, gates, space, number, saved)
        for t in every(threads.rank, len(stage.places), threads.size):
            place = base + stage.places[t]
            state[place], adjoint[place] = space.tile[t], space.adjoint_tile[t]
        barrier(threads.size)
