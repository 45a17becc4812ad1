"""Arrange a program's operations for a state vector: which come first, and which are merged."""

from collections import Counter
from operator import itemgetter
from typing import NamedTuple

from qtorch.circuit.fusion import PHASE, Factor, Fused, Operation, Step, is_real, wires_of, without_flips
from qtorch.circuit.lightcone import bits
from qtorch.circuit.program import Program
from qtorch.engine import costs
from qtorch.engine.blueprint import Precision
from qtorch.engine.diagonal import Setting, merge_diagonals, mixed_wires
from qtorch.engine.kernels.gates import GENERAL

MAX_WIRES = 40
"""A wider state fits in no memory, so it is not worth arranging."""
CACHED_WIRES = 16
"""Up to this many wires, a state and a table of its phases are read from the cache."""
MAX_LATE_WIRES, MIN_EARLY_GATES = 5, 4
TYPICAL_TILE = 256


class Arrangement(NamedTuple):
    """A program's steps in ``stretches``, which run one after the other.

    The ``late`` wires are still 0 during the first stretch, and each further stretch brings in the next one.
    """

    stretches: list[list[Step]]
    late: list[int]
    is_real: bool

    @property
    def steps(self) -> list[Step]:
        """All the steps, in order."""
        return [step for stretch in self.stretches for step in stretch]


def arrange(program: Program, operations: list[Operation], precision: Precision) -> Arrangement:
    """The cheapest arrangement that was found. A GPU takes the operations as they are."""
    real = is_real(program, operations)
    if precision.on_gpu or program.wires > MAX_WIRES:
        return Arrangement([list(operations)], [], real)
    stretches, late = _postpone_wires(program, operations)
    tile, can_keep = min(1 << program.wires, TYPICAL_TILE), program.wires <= CACHED_WIRES
    setting = Setting(program.wires, program.operands, program.keeps_phase, tile, can_keep)
    first, *rest = (
        (list[Step](stretch) for stretch in stretches)
        if real
        else (
            _with_determinant_one(each, program.keeps_phase) for each in merge_diagonals(stretches, setting)
        )
    )
    return Arrangement([_one_wire_at_a_time(program, first), *rest], late, real)


def _one_wire_at_a_time(program: Program, steps: list[Step]) -> list[Step]:
    """Do all that is possible before touching another wire, since each new wire doubles a gate's work."""
    joining = (wire for step in steps if len(wires_of(step)) > 1 for wire in wires_of(step))
    turn = {wire: number for number, wire in enumerate(dict.fromkeys([*joining, *range(program.wires)]))}
    turn.update(dict.fromkeys(program.preparation.wires if program.preparation else (), -1))
    turns = []
    for step in steps:
        wires = wires_of(step)
        turns.append(max((turn[wire] for wire in wires), default=-1))
        turn.update(dict.fromkeys(wires, turns[-1]))
    return [step for _, step in sorted(zip(turns, steps, strict=True), key=itemgetter(0))]


def _postpone_wires(program: Program, operations: list[Operation]) -> tuple[list[list[Operation]], list[int]]:
    """Do first whatever does not depend on some wire. While that wire is 0, the state is half the size."""
    if program.wires <= CACHED_WIRES:
        return [operations], []
    past = [1 << wire for wire in range(program.wires)]
    early: list[tuple[Operation, int]] = []
    for operation in operations:
        sources = 0
        for wire in wires_of(operation):
            sources |= past[wire]
        for wire in wires_of(operation):
            past[wire] = sources
        early.append((operation, sources))

    stretches: list[list[Operation]] = []
    late: list[int] = []
    candidates = set(range(program.wires)) - set(program.preparation.wires if program.preparation else ())
    while candidates and len(late) < min(MAX_LATE_WIRES, program.wires - CACHED_WIRES):
        # Gates on a wire that nothing has joined yet cost little in any order.
        costly = [sources for each, sources in early if mixed_wires(each) and sources.bit_count() > 1]
        dependants = Counter(wire for sources in costly for wire in bits(sources))
        wire = min(candidates, key=lambda wire: (dependants[wire], -wire))
        if len(costly) - dependants[wire] < MIN_EARLY_GATES:
            break
        stretches.insert(0, [each for each, sources in early if sources >> wire & 1])
        early = [(each, sources) for each, sources in early if not sources >> wire & 1]
        late.insert(0, wire)
        candidates.remove(wire)
    return [[each for each, _ in early], *stretches], late


def _with_determinant_one(steps: list[Step], keeps_phase: bool) -> list[Step]:
    """Take the phase out of each general gate, as the CPU's sweeps require."""
    result: list[Step] = []
    overall: list[Factor] = []
    for step in steps:
        if not isinstance(step, Fused) or costs.form(step) != GENERAL:
            result.append(step)
            continue
        factors = list(without_flips(step.factors))
        phases = [factor for factor in factors if factor.kind == PHASE]
        result.append(step._replace(factors=tuple(factor for factor in factors if factor.kind != PHASE)))
        if phases and step.controls:
            result.append(step._replace(factors=tuple(phases)))
        elif keeps_phase:
            overall += phases
    return [*result, Fused(0, (), tuple(overall))] if overall else result
