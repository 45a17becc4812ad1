"""Write expectation values as sums and products, without a state vector.

Wires that gates have joined form a *cluster*, and separate clusters are in a product state. So the
expectation of a Pauli word after a gate follows from those of one or two words before it, each a product over
the clusters that the gate joined. Only words that an output needs are followed, which traces out every wire
that is finished with. For trees and chains a few words remain at each gate; for other circuits their number
explodes, and the attempt is given up.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

from scipy.cluster.hierarchy import DisjointSet

from qtorch.circuit.fusion import Fused, Operation, Relabel, Step, uncontrolled, wires_of
from qtorch.circuit.lightcone import bits
from qtorch.circuit.program import CONSTANT, Angle, Term, Unitary, Word

Masks = tuple[int, int]
"""A Pauli word as the bit sets of its wires with X or Y, and with Z or Y."""
IDENTITY: Masks = (0, 0)


class Spin(NamedTuple):
    """``exp(-i angle word / 2)``."""

    word: Masks
    angle: Angle


class Node(NamedTuple):
    """A gate, and the wires and latest node (None if untouched) of each cluster that it joins."""

    gate: Spin | Relabel
    clusters: tuple[tuple[int, int | None], ...]


class Branch(NamedTuple):
    """``sign * weight * <word>`` before a gate. The weight is 1 (None), a cosine (0) or a sine (1)."""

    sign: int
    weight: int | None
    word: Masks


def masks(word: Word) -> Masks:
    """A word as bit sets."""
    return (
        sum(1 << wire for wire, letter in word if letter != "Z"),
        sum(1 << wire for wire, letter in word if letter != "X"),
    )


def cluster_tree(operations: list[Operation], wires: int) -> tuple[list[Node], list[tuple[int, int | None]]]:
    """A node for each elementary gate in time order, and the clusters at the end."""
    nodes: list[Node] = []
    joins = DisjointSet(range(wires))
    clusters: dict[int, tuple[int, int | None]] = {wire: (1 << wire, None) for wire in range(wires)}
    for operation in operations:
        assert not isinstance(operation, Unitary)
        first, *others = wires_of(operation)
        for gate in _elementary(operation):
            joined = tuple(clusters.pop(head) for head in dict.fromkeys(joins[w] for w in (first, *others)))
            for wire in others:
                joins.merge(first, wire)
            clusters[joins[first]] = sum(members for members, _ in joined), len(nodes)
            nodes.append(Node(gate, joined))
    return nodes, list(clusters.values())


def _elementary(operation: Fused | Relabel) -> list[Spin | Relabel]:
    if isinstance(operation, Relabel):
        return [operation]
    return [Spin(masks(rotation.word), rotation.angle) for rotation in uncontrolled(operation)]


def _product(left: Masks, right: Masks) -> tuple[int, Masks]:
    """The power of i, and the word, that make up a product of two words."""
    x, z = left[0] ^ right[0], left[1] ^ right[1]
    ys = (left[0] & left[1]).bit_count() + (right[0] & right[1]).bit_count() - (x & z).bit_count()
    return (ys + 2 * (left[1] & right[0]).bit_count()) % 4, (x, z)


def pull_back(gate: Spin | Relabel, word: Masks) -> tuple[Branch, ...]:
    """The expectation of a word after a gate, as a sum over words before it."""
    x, z = word
    if isinstance(gate, Relabel):
        target = gate.wire
        x_target, z_target = x >> target & 1, z >> target & 1
        if gate.control is None:
            return (Branch(1 - 2 * (z_target if gate.name == "X" else x_target), None, word),)
        x_control, z_control = x >> gate.control & 1, z >> gate.control & 1
        if gate.name == "X":
            negative = x_control & z_target & (x_target ^ z_control ^ 1)
            word = x ^ x_control << target, z ^ z_target << gate.control
        else:
            negative = x_control & x_target & (z_control ^ z_target)
            word = x, z ^ x_control << target ^ x_target << gate.control
        return (Branch(1 - 2 * negative, None, word),)

    if not ((x & gate.word[1]).bit_count() + (z & gate.word[0]).bit_count()) & 1:
        return (Branch(1, None, word),)
    power, other = _product(gate.word, word)
    sign = 1 if power == 3 else -1  # The sine multiplies i * (gate's word) * word.
    quarters = gate.angle.offset / (math.pi / 2)
    if gate.angle.operand == CONSTANT and abs(quarters - round(quarters)) < 1e-14:
        backwards, odd = divmod(round(quarters) % 4, 2)
        return (Branch((1 - 2 * backwards) * (sign if odd else 1), None, other if odd else word),)
    return Branch(1, 0, word), Branch(sign, 1, other)


def absorb_relabels(operations: list[Step], terms: Iterable[Term]) -> tuple[list[Step], list[Term]]:
    """Leave out each X, Z, CNOT and CZ that no other gate follows, and measure the words from before it."""
    kept, absorbed, busy = list[Step](), list[Relabel](), set[int]()
    for operation in reversed(operations):
        if isinstance(operation, Relabel) and busy.isdisjoint(wires_of(operation)):
            absorbed.append(operation)
        else:
            kept.append(operation)
            busy.update(wires_of(operation))

    def before(term: Term) -> Term:
        sign, word = 1, masks(term.word)
        for gate in absorbed:
            (branch,) = pull_back(gate, word)
            sign, word = sign * branch.sign, branch.word
        x, z = word
        letters = tuple((wire, "IXZY"[(x >> wire & 1) + 2 * (z >> wire & 1)]) for wire in bits(x | z))
        return Term(term.column, sign * term.coefficient, letters)

    return kept[::-1], list(map(before, terms))
