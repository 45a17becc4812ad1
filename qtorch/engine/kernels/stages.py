"""Run a stage: copy each tile of the state into the cache, apply many gates to it, and copy it back."""

from collections.abc import Sequence
from typing import NamedTuple

from qtorch.engine.kernels.feed import Workspace, copy, share
from qtorch.engine.kernels.gates import (
    DENSE,
    PHASES,
    SERIES,
    TWINS,
    Sweep,
    apply_dense_gate,
    apply_sweep,
    undo_dense_gate,
    undo_sweep,
)
from qtorch.engine.kernels.lanes import exchange, transpose_at
from qtorch.engine.kernels.phases import PhaseRun, apply_phases, undo_phases
from qtorch.engine.kernels.primitive import inline, trailing_zeros
from qtorch.engine.kernels.routines import routine
from qtorch.engine.kernels.series import Series, apply_series, undo_series
from qtorch.engine.kernels.spans import Amplitudes, Ints, Scalars, prefetch
from qtorch.engine.kernels.twins import Twins, apply_twins, undo_twins

AHEAD = 16
"""A tile is scattered over the state, so each pack is asked for this many places before it is copied."""


class Exchange(NamedTuple):
    """Swap a wire of the tile with a wire in the lanes, so that gates can reach the latter."""

    tile_bit: int
    lane_bit: int


class Stage(NamedTuple):
    """A stage holds gates on a few wires. Each setting of the other wires gives one tile of the state.

    The tiles' bases are ``walk(0, tiles, steps)``, and position ``t`` of a tile is read from ``places[t]``
    past its base. X, Z, CNOT and CZ move no data, so what is written back there is
    ``signs[t] * tile[sources[t]]``. If the ``exchanges`` replace all the wires in the lanes, they transpose
    the packs at the offsets ``square``, which is otherwise empty.
    """

    tiles: int
    steps: Ints
    places: Ints
    exchanges: Sequence[Exchange]
    square: Ints
    sweeps: Sequence[Sweep]
    sources: Ints
    signs: Scalars
    runs: Sequence[PhaseRun]
    twins: Sequence[Twins]
    series: Sequence[Series]


@inline
def position(steps: Ints, count: int) -> int:
    """The position that a `walk` from 0 reaches after ``count`` steps."""
    reached, gray = 0, count ^ count >> 1
    while gray:
        reached ^= steps[trailing_zeros(gray)]
        gray &= gray - 1
    return reached


@routine
def exchange_wires(stage: Stage, space: Workspace, tile: Amplitudes) -> None:
    """Do a stage's exchanges. They share no wire, so doing them again undoes them."""
    if len(stage.square):
        i, spanned = 0, stage.square[len(stage.square) - 1]
        while i < len(stage.places):
            transpose_at(tile[i:], stage.square)
            i = (i | spanned) + 1 & ~spanned
        return
    for tile_bit, lane_bit in stage.exchanges:
        for k in range(len(stage.places) >> 1):
            i = k + (k & -tile_bit)
            tile[i], tile[i + tile_bit] = exchange(tile[i], tile[i + tile_bit], lane_bit)


@routine
def evolve_tile(stage: Stage, space: Workspace, state: Amplitudes, index: int, keep_history: int) -> int:
    """Copy a tile from the state, and apply the stage's gates to it.

    A noise channel cannot be undone, so ``keep_history`` saves a copy of the tile before each one.
    The result is the number of packs saved.
    """
    tile, size, base, depth = space.tile, len(stage.places), position(stage.steps, index), 0
    for t in range(size):
        prefetch(state, base + stage.places[t + AHEAD & size - 1])
        tile[t] = state[base + stage.places[t]]
    if len(stage.exchanges):
        exchange_wires(stage, space, tile)
    for sweep in stage.sweeps:
        if sweep.form < DENSE:
            apply_sweep(sweep, space, base)
        elif sweep.form == TWINS:
            apply_twins(stage.twins[sweep.place], space)
        elif sweep.form == SERIES:
            apply_series(stage.series[sweep.place], space)
        elif sweep.form == PHASES:
            apply_phases(stage.runs[sweep.place], space, index, base)
        else:
            if keep_history and sweep.lossy:
                copy(tile, space.history[depth:], 0, size)
                depth += size
            apply_dense_gate(sweep, space)
    return depth


@routine
def apply_stage(stage: Stage, space: Workspace, state: Amplitudes, worker: int, workers: int) -> None:
    """Apply a stage to one worker's share of the tiles."""
    tile, size = space.tile, len(stage.places)
    first, end = share(stage.tiles, worker, workers)
    for index in range(first, end):
        base = position(stage.steps, index)
        evolve_tile(stage, space, state, index, 0)
        for t in range(size):
            state[base + stage.places[t]] = tile[stage.sources[t]] * stage.signs[t]


@routine
def undo_stage(
    stage: Stage, space: Workspace, state: Amplitudes, adjoint: Amplitudes, worker: int, workers: int
) -> None:
    """Undo a stage in one worker's share of the tiles, collecting the gradients of its gates.

    In a lossy circuit ``state`` is a checkpoint from before the stage, from which each tile is evolved again.
    """
    tile, adjoint_tile, size = space.tile, space.adjoint_tile, len(stage.places)
    first, end = share(stage.tiles, worker, workers)
    for index in range(first, end):
        base = position(stage.steps, index)
        lossy = len(space.history)
        depth = evolve_tile(stage, space, state, index, lossy) if lossy else 0
        for t in range(size):
            coming = base + stage.places[t + AHEAD & size - 1]
            prefetch(state, coming)
            prefetch(adjoint, coming)
            place, source, sign = base + stage.places[t], stage.sources[t], stage.signs[t]
            adjoint_tile[source] = adjoint[place] * sign
            if not lossy:
                tile[source] = state[place] * sign
        for step in range(len(stage.sweeps) - 1, -1, -1):
            sweep = stage.sweeps[step]
            if sweep.form < DENSE:
                undo_sweep(sweep, space, base)
            elif sweep.form == TWINS:
                undo_twins(stage.twins[sweep.place], space)
            elif sweep.form == SERIES:
                undo_series(stage.series[sweep.place], space)
            elif sweep.form == PHASES:
                undo_phases(stage.runs[sweep.place], space, index, base)
            else:
                if sweep.lossy:
                    depth -= size
                    copy(space.history[depth:], tile, 0, size)
                undo_dense_gate(sweep, space)
        if len(stage.exchanges):
            exchange_wires(stage, space, tile)
            exchange_wires(stage, space, adjoint_tile)
        for t in range(size):
            place = base + stage.places[t]
            state[place], adjoint[place] = tile[t], adjoint_tile[t]
