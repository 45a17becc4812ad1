"""Apply any number of diagonal gates to a tile in one pass, and undo them with their gradients.

Together they multiply each amplitude by ``exp(-i phase)``, where the phase is a sum of angles times words of
Z. That sum is the Walsh transform of the angles, and the angles' gradients are the transform of the phases'.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from qtorch.engine.kernels.feed import ONE, Workspace, clear
from qtorch.engine.kernels.lanes import lane_signs
from qtorch.engine.kernels.loops import every
from qtorch.engine.kernels.primitive import inline, parity
from qtorch.engine.kernels.routines import routine
from qtorch.engine.kernels.simd import all_below, compose, conj, cos_sin_of_turns, imag, within_a_turn
from qtorch.engine.kernels.spans import Real
from qtorch.engine.kernels.walsh import walsh


class PhaseTerm(NamedTuple):
    """Adds ``scale * values[source] + offset`` to the phase, times a word of Z.

    The word has three masks: for the position in the tile, for the tile's base, and for the lane.
    """

    source: int
    scale: float
    offset: float
    in_tile: int
    in_base: int
    in_lanes: int


class PhaseRun(NamedTuple):
    """Merged diagonal gates. A tile has ``size`` packs, and as many slots from ``work`` on are free to use.

    If all rows share the angles, the phases can be kept for the whole call. Those of tile k then start at
    the slot ``kept + k * (size + 1)``, and are followed by a mark that is 0 until they have been computed.
    """

    terms: Sequence[PhaseTerm]
    size: int
    work: int
    kept: int = 0


@inline
def signed(term: PhaseTerm, space: Workspace, base: int, value: Real) -> Real:
    """The value times the part of a term's word that lies outside the tile's positions."""
    value *= space.values[ONE + parity(base & term.in_base)]
    return value * lane_signs(value, term.in_lanes) if term.in_lanes else value


@routine
def compute_phases(run: PhaseRun, space: Workspace, tile_number: int, base: int) -> int:
    """The slot from which ``values`` has the cosines of a tile's phases, and ``slopes`` their sines."""
    first = run.work
    if run.kept:
        first = run.kept + tile_number * (run.size + 1)
        if not all_below(space.values[first + run.size], 0.5):
            return first
        space.values[first + run.size] = space.values[ONE]
    values, slopes = space.values[first:], space.slopes[first:]
    clear(values, 0, run.size)
    for term in run.terms:
        # A huge angle would swamp the others in the sum.
        angle = within_a_turn(space.values[term.source] * term.scale + term.offset)
        values[term.in_tile] += signed(term, space, base, angle * (0.5 / math.pi))
    walsh(space, first, run.size)
    for t in every(0, run.size, 1):
        values[t], slopes[t] = cos_sin_of_turns(values[t])
    return first


@inline
def forget_phases(run: PhaseRun, space: Workspace, tiles: int) -> None:
    """Mark the kept phases as out of date."""
    for tile in every(0, tiles if run.kept else 0, 1):
        mark = run.kept + tile * (run.size + 1) + run.size
        clear(space.values, mark, mark + 1)


@routine
def apply_phases(run: PhaseRun, space: Workspace, tile_number: int, base: int) -> None:
    """Apply the gates to the worker's tile."""
    first, tile = compute_phases(run, space, tile_number, base), space.tile
    for t in every(0, run.size, 1):
        tile[t] *= conj(compose(tile[t], space.values[first + t], space.slopes[first + t]))


@routine
def undo_phases(run: PhaseRun, space: Workspace, tile_number: int, base: int) -> None:
    """Undo the gates in the worker's two tiles, and add to the slopes of their angles' sources."""
    first, tile, adjoint = compute_phases(run, space, tile_number, base), space.tile, space.adjoint_tile
    torques = space.values[run.work :]
    for t in every(0, run.size, 1):
        x, p = tile[t], adjoint[t]
        inverse = compose(x, space.values[first + t], space.slopes[first + t])
        tile[t], adjoint[t], torques[t] = inverse * x, inverse * p, imag(conj(p) * x)
    walsh(space, run.work, run.size)
    for term in run.terms:
        space.slopes[term.source] += signed(term, space, base, torques[term.in_tile] * term.scale)
