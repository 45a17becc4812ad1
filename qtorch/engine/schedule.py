"""Cut a circuit into stages, each on few enough wires that its tiles stay in the cache."""

from collections.abc import Iterator
from typing import NamedTuple

from qtorch.circuit.fusion import Fused, Phases, Relabel, Step, wires_of
from qtorch.circuit.program import Unitary

LOOKAHEAD = 2000
"""Each stage is chosen from this many operations, which keeps planning linear in the depth."""
MAX_OPERATIONS = 400
"""A stage has this many operations at most, because their matrices compete with the tile for the cache."""


class Pending(NamedTuple):
    """An operation with two bit sets: all its wires, and those that must lie inside the tile."""

    operation: Step
    wires: int
    inside: int


class Pass(NamedTuple):
    """The operations of one stage, the wires they need inside the tile, and those left for later."""

    operations: list[Step]
    wires: int
    later: list[Pending]


def passes(operations: list[Step], wires: int, tile_wires: int) -> Iterator[Pass]:
    """Stages that together do every operation, in an order that gives the same result."""
    pending = []
    for operation in operations:
        touched = sum(1 << wire for wire in wires_of(operation))
        inside = 1 << operation.wire if isinstance(operation, Fused) else touched
        pending.append(Pending(operation, touched, 0 if isinstance(operation, Phases) else inside))
    while pending:
        options = [_next_pass(pending, wires, tile_wires, 0)]
        if wires > tile_wires and options[0].later:
            connected = _connected_wires(pending[:MAX_OPERATIONS], wires, tile_wires)
            options.append(_next_pass(pending, wires, tile_wires, connected))
        todo = min(options, key=lambda option: len(option.later))
        pending = todo.later
        yield todo


def _next_pass(pending: list[Pending], wires: int, tile_wires: int, chosen: int) -> Pass:
    """The operations that fit in a tile which has the ``chosen`` wires, and takes others as they come up."""
    taken, needed, skipped, searched = [], 0, [], 0
    blocked, has_signs = 0, False
    for item in pending[:LOOKAHEAD]:
        searched += 1
        fits = (chosen | item.inside).bit_count() <= tile_wires
        # A dense gate takes no account of a frame's signs, so it waits for them to be settled.
        if item.wires & blocked or not fits or (has_signs and isinstance(item.operation, Unitary)):
            blocked |= item.wires
            skipped.append(item)
        else:
            chosen, needed = chosen | item.inside, needed | item.inside
            has_signs |= isinstance(item.operation, Relabel) and item.operation.name == "Z"
            taken.append(item.operation)
        reachable = chosen if chosen.bit_count() == tile_wires else (1 << wires) - 1
        if not reachable & ~blocked or len(taken) == MAX_OPERATIONS:
            break
    return Pass(taken, needed, skipped + pending[searched:])


def _connected_wires(pending: list[Pending], wires: int, tile_wires: int) -> int:
    """Wires for a tile, grown each time by the fewest that let one more gate on several wires in.

    That follows a chain of CNOTs wherever it leads, while wires taken in their order might share none.
    """
    chosen = 0
    while True:
        options, blocked, owed = [], 0, 0
        for _, touched, inside in pending:
            missing = (inside | touched & owed) & ~chosen
            if touched & blocked:
                blocked |= touched
            elif touched.bit_count() == 1:
                owed |= missing  # Whatever follows on this wire needs it inside the tile.
            elif missing:
                options.append(missing)
                blocked |= touched
            if blocked.bit_count() == wires:
                break
        grown = chosen | min(options, key=int.bit_count, default=0)
        if grown == chosen or grown.bit_count() > tile_wires:
            return chosen
        chosen = grown
