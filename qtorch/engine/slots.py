"""Assign a worker's slots to the operands, angles and outputs that a plan uses."""

from collections.abc import Iterable, Sequence

from qtorch.circuit.program import CONSTANT, Angle, Operand
from qtorch.engine.kernels.feed import FIRST_FREE_SLOT, ZERO, Block, CosSin, Feed, Load

MAX_GAP = 8
"""Up to this many unused elements between two used ones are cheaper to load than to skip."""


class Slots:
    """The feeds of one plan, and where each of their values lies.

    ``whole`` names operands that are needed in full, and ``plain`` angles whose cosine and sine are not.
    ``rows_in_lanes`` says whether a pack holds many rows.
    """

    def __init__(
        self,
        operands: Sequence[Operand],
        angles: Iterable[Angle],
        columns: Iterable[int],
        rows_in_lanes: bool,
        whole: Iterable[int] = (),
        plain: Iterable[Angle] = (),
    ) -> None:
        self.count = FIRST_FREE_SLOT
        self._elements: dict[tuple[int, int], int] = {}
        self._angles: dict[Angle, int] = {}
        self._operands = operands

        angles = list(dict.fromkeys(angles))
        used: dict[int, set[int]] = {operand: set(range(operands[operand].size)) for operand in whole}
        for angle in (*angles, *plain):
            if angle.operand != CONSTANT:
                used.setdefault(angle.operand, set()).add(angle.element)

        def feed(per_row: bool) -> Feed:
            elements = {
                operand: each for operand, each in used.items() if self.is_per_row(operand) == per_row
            }
            cos_sins = [angle for angle in angles if self.is_per_row(angle.operand) == per_row]
            return self._feed(elements, cos_sins, per_row and rows_in_lanes)

        self.shared, self.per_row = feed(False), feed(True)
        self.output = self._feed({len(operands): set(columns)}, [], rows_in_lanes)

    def is_per_row(self, operand: int) -> bool:
        """Whether an operand differs from row to row."""
        return operand != CONSTANT and self._operands[operand].per_row

    def of_angle(self, angle: Angle) -> int:
        """The slot of an angle's cosine; its sine follows."""
        return self._angles[angle]

    def of_source(self, angle: Angle) -> int:
        """The slot of the number that an angle is computed from."""
        return ZERO if angle.operand == CONSTANT else self._elements[angle.operand, angle.element]

    def of_operand(self, operand: int | None) -> int:
        """The first slot of an operand that is needed in full; `ZERO` for no operand."""
        return ZERO if operand is None else self._elements[operand, 0]

    def of_column(self, column: int) -> int:
        """The slot of an output column."""
        return self._elements[len(self._operands), column]

    def reserve(self, count: int) -> int:
        """The first of ``count`` new slots."""
        self.count += count
        return self.count - count

    def _feed(self, elements: dict[int, set[int]], angles: list[Angle], transposed: bool) -> Feed:
        first, loads, blocks, cos_sins = self.count, [], [], []
        for tensor, chosen in elements.items():
            for run in _runs(sorted(chosen), MAX_GAP if transposed else 0):
                slot = self.reserve(len(run))
                self._elements.update({(tensor, element): slot + element - run.start for element in run})
                if transposed:
                    blocks.append(Block(tensor, run.start, len(run), slot))
                else:
                    loads += [Load(tensor, element, self._elements[tensor, element]) for element in run]
        for angle in angles:
            self._angles[angle] = self.reserve(2)
            _, _, scale, offset = angle.reduced()
            cos_sins.append(CosSin(self.of_source(angle), scale, offset, self._angles[angle]))
        return Feed(loads, blocks, cos_sins, first, self.count)


def _runs(ascending: list[int], gap: int) -> list[range]:
    runs: list[range] = []
    for number in ascending:
        start = runs.pop().start if runs and number - runs[-1].stop <= gap else number
        runs.append(range(start, number + 1))
    return runs
