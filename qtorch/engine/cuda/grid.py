"""Share rows and amplitudes among a card's threads, and lay out the blocks' scratch memory."""

from typing import NamedTuple

from qtorch.engine import statevector
from qtorch.engine.blueprint import Blueprint
from qtorch.engine.cuda.kernels import warps
from qtorch.engine.cuda.kernels.feed import Area
from qtorch.engine.cuda.kernels.gates import PAIRS
from qtorch.engine.kernels.gates import DENSE

MIN_SHARED_TILES = 8
"""With fewer tiles in a state, a launch for each action would cost more than several blocks gain."""
STATE_SHARE, SCRATCH_SHARE = 8, 32
"""The running rows' states may take an eighth of a card's memory, and the blocks' scratch a 32nd."""


class Card(NamedTuple):
    """The number of blocks that fills a device, and its memory in bytes."""

    blocks: int
    memory: int


class Grid(NamedTuple):
    """How a batch runs. It has ``groups`` groups of ``teams`` rows, of which ``slots`` run at once.

    Each running group has ``parts`` blocks. ``areas`` are those of `Call`. ``chip`` and ``scratch`` count
    floats, in shared and in global memory.
    """

    teams: int
    groups: int
    slots: int
    parts: int
    on_chip: bool
    chip: int
    areas: tuple[Area, ...]
    scratch: int


def plan_grid(blueprint: Blueprint, rows: int, float_bytes: int, card: Card) -> Grid:
    """The grid for a number of rows."""
    width = 1 + blueprint.is_complex
    room = statevector.GPU_TILE_BYTES // (4 * width * float_bytes)  # For each of two vectors and two tiles.
    on_chip = blueprint.packs <= room and not blueprint.checkpoints
    teams = max(1, min(warps.THREADS, room // blueprint.tile)) if blueprint.tile else warps.THREADS
    # Few rows are done sooner with more threads each, as long as a thread keeps a whole bundle of pairs.
    while teams > 1 and rows < teams * card.blocks and teams * blueprint.tile >= 4 * PAIRS * warps.THREADS:
        teams //= 2
    groups, sizes = -(-rows // teams), _area_sizes(blueprint, teams)

    block_bytes = float_bytes * sum(size * floats for size, _, floats in sizes)
    blocks = max(1, min(card.blocks, card.memory // SCRATCH_SHARE // block_bytes))
    state_bytes = (
        0 if on_chip else float_bytes * width * teams * blueprint.packs * (2 + blueprint.checkpoints)
    )
    slots = max(1, min(groups, blocks, card.memory // STATE_SHARE // max(1, state_bytes)))
    tiles = blueprint.packs // max(1, blueprint.tile)
    parts = 1 << min(tiles, blocks // slots).bit_length() - 1 if tiles >= MIN_SHARED_TILES else 1

    areas, scratch = [], 0
    for size, common, floats in sizes:
        start = -(-scratch // floats)
        areas.append(Area(start, size, common))
        scratch = (start + slots * parts * size) * floats
    chip = (4 if on_chip else 2) * blueprint.tile * teams * width
    return Grid(teams, groups, slots, parts, on_chip, chip, tuple(areas), scratch)


def _area_sizes(blueprint: Blueprint, teams: int) -> list[tuple[int, int, int]]:
    """For each area of `Call`: a block's items, how many of them its teams share, and the floats in one."""
    plan, width = blueprint.forward, 1 + blueprint.is_complex

    def sized(items: int, common: int, floats: int, users: int = teams) -> tuple[int, int, int]:
        return common + (items - common) * users, common, floats

    values = sized(blueprint.slots, plan.shared.end, 1)
    if not blueprint.tile:  # A contraction, whose threads each add up slopes of their own.
        return [values, sized(blueprint.slots, 0, 1), *[(0, 0, 1)] * 4]
    shared_entries = 4 * len(plan.shared_gates)
    dense = any(sweep.form >= DENSE for stage in plan.stages for sweep in stage.sweeps)
    return [
        values,
        values,
        sized(blueprint.entries, shared_entries, 1),
        sized(blueprint.entries, shared_entries, width),
        sized(blueprint.column * dense, 0, width, warps.THREADS),
        sized(blueprint.history, 0, width),
    ]
