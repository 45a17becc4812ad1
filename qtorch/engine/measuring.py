"""Turn a program's measurements into the tables of the state-vector kernel.

``position[wire]`` is the wire's bit in an amplitude's index, and the lowest ``lane_wires`` bits are lanes.
"""

from collections import defaultdict
from collections.abc import Iterable

from qtorch.circuit.program import Marginal, Term
from qtorch.engine.frame import counting_steps
from qtorch.engine.kernels.measure import Families, Family, Outcomes, Pauli
from qtorch.engine.slots import Slots

MIN_FAMILY = 4
"""From this many terms on, a Walsh transform costs less than a pass for each."""
FAMILY_BLOCK = 256


def pauli_table(term: Term, position: dict[int, int], lane_wires: int, slots: Slots) -> Pauli:
    """The table of one term."""
    flip = sum(1 << position[wire] for wire, letter in term.word if letter != "Z")
    signs = sum(1 << position[wire] for wire, letter in term.word if letter != "X")
    ys, lanes = (flip & signs).bit_count(), (1 << lane_wires) - 1
    coefficient = -term.coefficient if ys % 4 in (1, 2) else term.coefficient  # The sign of (-i) ** ys.
    slot = slots.of_column(term.column)
    return Pauli(
        slot, coefficient, ys % 2, flip >> lane_wires, signs >> lane_wires, flip & lanes, signs & lanes
    )


def into_families(paulis: Iterable[Pauli], packs: int, slots: Slots) -> tuple[list[Pauli], Families]:
    """The terms that are measured one by one, and the families of the others."""
    alike = defaultdict(list)
    for pauli in paulis:
        alike[pauli.flip, pauli.lane_flip, pauli.imaginary].append(pauli)
    single = [pauli for members in alike.values() if len(members) < MIN_FAMILY for pauli in members]
    families = [Family(members) for members in alike.values() if len(members) >= MIN_FAMILY]
    block = min(packs, FAMILY_BLOCK)
    return single, Families(families, block, slots.reserve(block)) if families else Families()


def outcome_table(marginal: Marginal, position: dict[int, int], lane_wires: int, place: int) -> Outcomes:
    """The table of a marginal whose results start at ``place``."""
    # Amplitudes are picked one by one, and probabilities are summed over whole packs.
    shift = 0 if marginal.amplitudes else lane_wires
    columns = {position[wire]: 1 << bit for bit, wire in enumerate(reversed(marginal.wires))}
    read = {1 << bit - shift: column for bit, column in columns.items() if bit >= shift}
    others = () if marginal.amplitudes else range(shift, len(position))
    rest = [1 << bit - shift for bit in others if bit not in columns]
    return Outcomes(
        place,
        int(marginal.amplitudes),
        1 << len(read),
        counting_steps(read),
        1 << len(rest),
        counting_steps(rest),
        sum(1 << position[wire] for wire in marginal.ones),
        counting_steps(read.values()),
        [sum(column for bit, column in columns.items() if lane >> bit & 1) for lane in range(1 << shift)],
    )
