"""Apply X, Z, CNOT and CZ by bookkeeping, so that they cost nothing when the circuit runs."""

import operator
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from qtorch.circuit.fusion import Relabel
from qtorch.circuit.lightcone import bits
from qtorch.circuit.program import Controls


class Walk(NamedTuple):
    """Positions in a tile, enumerated as in `Sweep`, and the sign of each target's off-diagonal there."""

    start: int
    length: int
    steps: list[int]
    signs: list[float]


def counting_steps(strides: Iterable[int]) -> list[int]:
    """The steps of a walk in which bit ``b`` of the count toggles ``strides[b]``. The last is padding."""
    return [*accumulate(strides, operator.xor), 0]


def subset_xors(strides: Iterable[int]) -> np.ndarray:
    """Every position that `counting_steps` reaches, in order."""
    table = np.zeros(1, np.int64)
    for stride in strides:
        table = np.concatenate([table, table ^ stride])
    return table


class Frame:
    """Where each amplitude of a tile lies, and its sign.

    The amplitude of the bits ``x`` is ``(-1) ** q(x) * tile[origin ^ (flips[w] for each set bit w)]``. The
    form ``q`` has a constant, a linear part, and a product ``x[v] x[w]`` for each bit ``v`` of ``links[w]``.
    """

    def __init__(self, wires: int, descending: bool = False) -> None:
        self._descending = descending
        self.flips = [1 << wire for wire in range(wires)]
        self._readers = self.flips.copy()
        self.links = [0] * wires
        self.origin = self.constant = self.linear = 0

    def relabel(self, gate: Relabel) -> None:
        """Account for one more gate."""
        wire, control = gate.wire, gate.control
        negates = self.linear >> wire & 1
        if control is None and gate.name == "Z":
            self.linear ^= 1 << wire
        elif control is None:
            self.origin ^= self.flips[wire]
            self.constant ^= negates
            self.linear ^= self.links[wire]
        elif gate.name == "Z":
            self._link(wire, control)
        else:
            self.flips[control] ^= self.flips[wire]
            self._readers[wire] ^= self._readers[control]
            self.linear ^= negates << control
            for other in bits(self.links[wire]):
                self._link(control, other)

    def _link(self, first: int, second: int) -> None:
        if first == second:
            self.linear ^= 1 << first
        else:
            self.links[first] ^= 1 << second
            self.links[second] ^= 1 << first

    def word(self, wires: Iterable[int]) -> tuple[int, int]:
        """The mask and the sign with which Z on these wires is ``sign * (-1) ** parity(position & mask)``."""
        mask = 0
        for wire in wires:
            mask ^= self._readers[wire]
        return mask, -1 if (mask & self.origin).bit_count() & 1 else 1

    def walks(self, targets: Sequence[int], controls: Controls, free: Sequence[int]) -> list[Walk]:
        """The positions where the ``targets`` are 0, the controls hold, and only the ``free`` wires vary."""
        start, negative, chosen = self.origin, self.linear, sum(1 << target for target in targets)
        for wire, bit in controls:
            start ^= self.flips[wire] * bit
            negative ^= self.links[wire] * bit
        # A stride that changes the targets' signs starts further walks, and is taken out of the others.
        even, odd = [], list[tuple[int, int]]()
        for wire in free:
            stride, changes = self.flips[wire], self.links[wire] & chosen
            for other_stride, other_changes in odd:
                if changes ^ other_changes < changes:
                    stride, changes = stride ^ other_stride, changes ^ other_changes
            if changes:
                odd.append((stride, changes))
            else:
                even.append(stride)
        starts = [(start, negative)]
        for stride, changes in odd:
            starts += [(start ^ stride, negative ^ changes) for start, negative in starts]
        strides = _ascending(even)[:: -1 if self._descending else 1]
        steps = counting_steps(strides)
        return [
            Walk(start, 1 << len(strides), steps, [1.0 - 2 * (negative >> target & 1) for target in targets])
            for start, negative in starts
        ]

    def settle(self) -> tuple[np.ndarray, np.ndarray]:
        """The position and the sign of the amplitude of each ``x``."""
        negative = np.array([self.constant], np.int64)
        for wire, links in enumerate(self.links):
            crossed = np.bitwise_count(np.arange(len(negative)) & links) + (self.linear >> wire & 1)
            negative = np.concatenate([negative, negative ^ crossed & 1])
        return self.origin ^ subset_xors(self.flips), 1 - 2 * negative


def _ascending(strides: list[int]) -> list[int]:
    """A basis of the same positions that walks through memory nearly in order."""
    by_length: dict[int, int] = {}
    for stride in strides:
        while stride.bit_length() in by_length:
            stride ^= by_length[stride.bit_length()]
        by_length[stride.bit_length()] = stride
    return sorted(by_length.values())
