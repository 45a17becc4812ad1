"""Cut a gate into one small real tensor for each of its wires.

A gate is a sum of two products of one-wire matrices, so a *bond* of one qubit joins its pieces. A piece acts
on the state and on its conjugate at once, in the basis of Pauli matrices. Each of its legs, wire or bond,
therefore has four values: I, X, Y and Z.
"""

from collections.abc import Iterator
from functools import cache, reduce
from typing import NamedTuple

import numpy as np

from qtorch.circuit.program import Angle, Gate, Reflection, Rotation

LETTERS = "IXYZ"
_PAULIS = np.array([[[1, 0], [0, 1]], [[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])
_MATRICES = {
    **dict(zip(LETTERS, _PAULIS, strict=True)),
    "H": (_PAULIS[1] + _PAULIS[3]) / np.sqrt(2),
    "0": np.diag([1, 0]),
    "1": np.diag([0, 1]),
}


class Form(NamedTuple):
    """What a gate does on one wire: a ``role`` of `_summands`, with the matrix that ``letter`` names.

    The piece ``takes`` a bond from an earlier wire, and ``gives`` one to a later wire.
    """

    role: str
    letter: str
    takes: bool = False
    gives: bool = False


START = Form("start", "0")
"""A wire in the state 0. Its only leg is the outgoing wire."""


def roles(gate: Gate) -> Iterator[tuple[dict[int, tuple[str, str]], Angle | None]]:
    """The gate as one or more steps, each with every wire's role and letter, and with its angle."""
    assert isinstance(gate, Rotation | Reflection)
    controls = gate.controls
    if isinstance(gate, Reflection):
        wire, action, letter, angle = gate.wire, "reflect", str(gate.name), None
    elif len(gate.word) > 1 and controls:
        # A control's projector is (1 ± Z) / 2.
        (wire, bit), rest = controls[0], controls[1:]
        yield from roles(Rotation(gate.word, gate.angle.times(0.5), rest))
        yield from roles(Rotation((*gate.word, (wire, "Z")), gate.angle.times(0.5 - bit), rest))
        return
    elif len(gate.word) > 1:
        *others, (wire, letter) = gate.word
        yield {wire: ("weighted", letter)} | {other: ("word", name) for other, name in others}, gate.angle
        return
    elif gate.word:
        ((wire, letter),), action, angle = gate.word, "turn", gate.angle
    elif len(controls) == 1:
        ((wire, bit),), controls = controls, ()
        action, letter, angle = "turn", "Z", gate.angle.times(0.5 - bit)
    elif controls:
        (wire, bit), controls = controls[-1], controls[:-1]
        action, letter, angle = "phase", str(bit), gate.angle
    else:
        return
    control, target = ("control", "if ") if len(controls) == 1 else ("one of many controls", "add ")
    watching = {other: (control, str(bit)) for other, bit in controls}
    yield {wire: (target + action if controls else action, letter)} | watching, angle


def _summands(role: str, letter: str, half_angle: float) -> list[np.ndarray]:
    """A wire's matrix in each of the gate's products."""
    one, matrix, cos, sin = _PAULIS[0], _MATRICES[letter], np.cos(half_angle), np.sin(half_angle)
    actions = {
        "reflect": matrix,
        "turn": cos * one - 1j * sin * matrix,
        "phase": one + (cos - 1j * sin - 1) * matrix,
    }
    summands = {
        "word": [one, matrix],
        "weighted": [cos * one, -1j * sin * matrix],
        "control": [one - matrix, matrix],
        "one of many controls": [one, matrix],
    }
    for action, gate in actions.items():
        summands |= {action: [gate], f"if {action}": [one, gate], f"add {action}": [one, gate - one]}
    return summands[role]


def _transfer(form: Form, half_angle: float) -> np.ndarray:
    """``tr(P_a K P_b K^H)``, normalised, where K is the piece as a map from its incoming qubits."""
    kraus = np.zeros((2, 1 + form.gives, 2, 1 + form.takes), complex)
    for bond, matrix in enumerate(_summands(form.role, form.letter, half_angle)):
        kraus[:, bond * form.gives, :, bond * form.takes] += matrix
    after, before = (reduce(np.kron, [_PAULIS] * (1 + bond)) for bond in (form.gives, form.takes))
    flat = kraus.reshape(after.shape[1], before.shape[1])
    return np.einsum("aij,bji->ab", after, flat @ before @ flat.conj().T).real / before.shape[1]


@cache
def harmonics(form: Form) -> np.ndarray:
    """The parts of a piece that multiply 1, cos θ, sin θ, cos θ/2 and sin θ/2, along the first axis.

    The other axes are its legs: the outgoing wire and bond, and then the incoming wire and bond.
    """
    if form == START:
        return np.outer([1.0, 0, 0, 0, 0], [1, 0, 0, 1])
    halves = 2 * np.pi * np.arange(5) / 5
    waves = np.stack([np.ones(5), np.cos(2 * halves), np.sin(2 * halves), np.cos(halves), np.sin(halves)], 1)
    parts = np.linalg.solve(waves, np.stack([_transfer(form, half).ravel() for half in halves]))
    # Most entries are simple fractions, which rounding must not blur: a long chain multiplies thousands.
    fractions = np.round(parts * 64) / 64
    return np.where(abs(parts - fractions) < 1e-12, fractions, parts).reshape(
        5, *[4] * (2 + form.takes + form.gives)
    )
