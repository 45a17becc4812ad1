"""The layers of an ansatz, as lists and as gates.

An excitation is a row (p, q, r, s) with p < q and r < s, and its layer is exp(θ (a†p a†q as ar − h.c.)).
A one-body excitation has q = s = −1, and its layer is exp(θ (a†p ar − h.c.)).
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pennylane as qml

from qtorch.physics.shell.basis import occupied
from qtorch.physics.shell.interaction import Modes


def particle_hole_doubles(pool: np.ndarray, determinant: int) -> np.ndarray:
    """The indices of the rows of `pool` (K, 4) that move two nucleons of a determinant to empty modes."""
    filled = np.isin(pool, occupied(determinant))
    return np.flatnonzero((filled == (0, 0, 1, 1)).all(1) | (filled == (1, 1, 0, 0)).all(1))


def coupled_cluster(modes: Modes, pool: np.ndarray, determinant: int) -> np.ndarray:
    """One Trotter step (L, 4) of unitary coupled cluster: a determinant's doubles, then its singles."""
    filled = occupied(determinant)
    singles = [
        (p, -1, r, -1)
        for r in filled
        for p in range(len(modes.orbit))
        if p not in filled and (modes.species[p], modes.two_m[p]) == (modes.species[r], modes.two_m[r])
    ]
    doubles = pool[particle_hole_doubles(pool, determinant)]
    return np.concatenate([doubles, np.array(singles, np.int64).reshape(-1, 4)])


def cnot_count(excitation: Sequence[int]) -> int:
    """The CNOTs of a layer as Pauli rotations: 2(w − 1) for each of weight w, with no cancellations."""
    created, removed, shared, string = _parts(excitation)
    weight = len(created) + len(removed) + len(string)
    if len(created) == 2:
        return 16 * (weight - 1)
    # A shared mode's number operator doubles the two words, and adds a Z to one half of them.
    return 4 * (weight - 1) + 4 * weight * len(shared)


def prepare(determinant: int, excitations: Sequence[Sequence[int]], angles: Any) -> None:
    """Queue the gates that make an ansatz from |0…0⟩, for `angles` (L,) in radians."""
    for wire in occupied(determinant):
        qml.X(wire)
    for index, excitation in enumerate(excitations):
        layer(excitation, angles[index])


def layer(excitation: Sequence[int], angle: Any) -> None:
    """Queue one layer. The CZ gates reverse the rotation where the Jordan–Wigner string is odd."""
    created, removed, shared, string = _parts(excitation)
    for wire in string:
        qml.CZ([wire, created[0]])
    rotation = qml.DoubleExcitation if len(created) == 2 else qml.SingleExcitation
    (qml.ctrl(rotation, shared) if shared else rotation)(2 * angle, wires=created + removed)
    for wire in string:
        qml.CZ([wire, created[0]])


def _parts(excitation: Sequence[int]) -> tuple[list[int], list[int], list[int], list[int]]:
    """The modes that fill, that empty, that must stay filled, and that lie under the string of Zs."""
    p, q, r, s = map(int, excitation)
    before, after = {r, s} - {-1}, {p, q} - {-1}
    moved, shared = sorted(before ^ after), before & after
    between = (
        mode for low, high in zip(moved[::2], moved[1::2], strict=True) for mode in range(low + 1, high)
    )
    string = [mode for mode in between if mode not in shared]
    return sorted(after - before), sorted(before - after), list(shared), string
