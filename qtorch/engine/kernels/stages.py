"""Run a stage: copy each tile of the state into the cache, apply many gates to it, and copy it back."""

from collections.abc import Sequence
from typing import NamedTuple

from qtorch.engine.kernels.feed import Workspace, copy, share
from qtorch.engine.kernels.gates import Sweep, apply_sweep, undo_sweep
from qtorch.engine.kernels.lanes import exchange
from qtorch.engine.kernels.primitive import inline, kernel, trailing_zeros
from qtorch.engine.kernels.spans import Amplitudes, Ints, Scalars


class Exchange(NamedTuple):
    """Swap a wire of the tile with a wire in the lanes, so that gates can reach the latter."""

    tile_bit: int
    lane_bit: int


class Stage(NamedTuple):
    """A stage holds gates on a few wires. Each setting of the other wires gives one tile of the state.

    The tiles' bases are ``walk(0, tiles, steps)``, and position ``t`` of a tile is read from ``places[t]``
    past its base. X, Z, CNOT and CZ move no data, so what is written back there is
    ``signs[t] * tile[sources[t]]``.
    """

    tiles: int
    steps: Ints
    places: Ints
    exchanges: Sequence[Exchange]
    sweeps: Sequence[Sweep]
    sources: Ints
    signs: Scalars


@inline
def position(steps: Ints, count: int) -> int:
    """The position that a `walk` from 0 reaches after ``count`` steps."""
    reached, gray = 0, count ^ count >> 1
    while gray:
        reached ^= steps[trailing_zeros(gray)]
        gray &= gray - 1
    return reached


@kernel
def exchange_wires(stage: Stage, tile: Amplitudes) -> None:
    """Do a stage's exchanges. They share no wire, so doing them again undoes them."""
    for tile_bit, lane_bit in stage.exchanges:
        for k in range(len(stage.places) >> 1):
            i = k + (k & -tile_bit)
            tile[i], tile[i + tile_bit] = exchange(tile[i], tile[i + tile_bit], lane_bit)


@kernel
def evolve_tile(stage: Stage, space: Workspace, state: Amplitudes, base: int, keep_history: int) -> int:
    """Copy a tile from the state, and apply the stage's gates to it.

    A noise channel cannot be undone, so ``keep_history`` saves a copy of the tile before each one.
    The result is the number of packs saved.
    """
    tile, size, depth = space.tile, len(stage.places), 0
    for t in range(size):
        tile[t] = state[base + stage.places[t]]
    exchange_wires(stage, tile)
    for sweep in stage.sweeps:
        if keep_history and sweep.lossy:
            copy(tile, space.history[depth:], 0, size)
            depth += size
        apply_sweep(sweep, space, base)
    return depth


@kernel
def apply_stage(stage: Stage, space: Workspace, state: Amplitudes, worker: int, workers: int) -> None:
    """Apply a stage to one worker's share of the tiles."""
    tile, size = space.tile, len(stage.places)
    first, end = share(stage.tiles, worker, workers)
    for index in range(first, end):
        base = position(stage.steps, index)
        evolve_tile(stage, space, state, base, 0)
        for t in range(size):
            state[base + stage.places[t]] = tile[stage.sources[t]] * stage.signs[t]


@kernel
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
        depth = evolve_tile(stage, space, state, base, lossy) if lossy else 0
        for t in range(size):
            place, source, sign = base + stage.places[t], stage.sources[t], stage.signs[t]
            adjoint_tile[source] = adjoint[place] * sign
            if not lossy:
                tile[source] = state[place] * sign
        for step in range(len(stage.sweeps) - 1, -1, -1):
            if stage.sweeps[step].lossy:
                depth -= size
                copy(space.history[depth:], tile, 0, size)
            undo_sweep(stage.sweeps[step], space, base)
        exchange_wires(stage, tile)
        exchange_wires(stage, adjoint_tile)
        for t in range(size):
            place = base + stage.places[t]
            state[place], adjoint[place] = tile[t], adjoint_tile[t]
