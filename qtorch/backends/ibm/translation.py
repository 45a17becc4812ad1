"""A program as a Qiskit circuit whose free parameters are all plain Z rotations.

Qiskit cannot merge gates whose angles are unknown, so each would cost two noisy pulses. Here every run of
one-wire gates becomes one ``Rz SX Rz SX Rz``, whose three angles are computed for each row.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter

from qtorch.circuit.program import CONSTANT, Angle, Program, Reflection, Rotation


class Turn(NamedTuple):
    """A rotation of one wire about X, Y or Z."""

    wire: int
    axis: str
    angle: Angle


Run = tuple[Turn, ...]

_HALF_TURN = Angle.constant(math.pi)
_TO_Z = {"X": ("Y", -math.pi / 2), "Y": ("X", math.pi / 2)}
_REFLECTIONS = {
    "X": [("X", _HALF_TURN)],
    "Z": [("Z", _HALF_TURN)],
    "H": [("Z", _HALF_TURN), ("Y", _HALF_TURN.times(0.5))],
}


class Translation:
    """``circuit`` applies a program's gates, up to a global phase. Qubit ``i`` is wire ``i``."""

    def __init__(self, program: Program) -> None:
        self.circuit = QuantumCircuit(program.wires)
        self._runs: list[tuple[Run, list[Parameter]]] = []
        waiting: defaultdict[int, list[Turn]] = defaultdict(list)
        for step in (step for gate in program.gates for step in _steps(gate)):
            if isinstance(step, Turn):
                waiting[step.wire].append(step)
                continue
            wires = [wire for wire, _ in step.controls]
            for wire in (*wires, step.wire):
                self._append(tuple(waiting.pop(wire, ())))
            state = sum(bit << place for place, (_, bit) in enumerate(step.controls))
            self.circuit.mcx(wires, step.wire, ctrl_state=state)
        for run in waiting.values():
            self._append(tuple(run))

    def values(self, angles: np.ndarray) -> dict[Parameter, np.ndarray]:
        """Each parameter's (rows,) values for the program's (rows, elements) angles, all in radians."""
        values: dict[Parameter, np.ndarray] = {}
        for run, parameters in self._runs:
            columns = _euler(run, angles) if len(parameters) == 3 else [_total(run, angles)]
            values.update(zip(parameters, columns, strict=True))
        return values

    def _append(self, run: Run) -> None:
        if all(turn.angle.operand == CONSTANT for turn in run):
            for turn in run:
                getattr(self.circuit, f"r{turn.axis.lower()}")(turn.angle.offset, turn.wire)
            return
        count = 1 if all(turn.axis == "Z" for turn in run) else 3
        parameters = [Parameter(f"a{len(self._runs)}_{index}") for index in range(count)]
        self._runs.append((run, parameters))
        for index, parameter in enumerate(parameters):
            if index:
                self.circuit.sx(run[0].wire)
            self.circuit.rz(parameter, run[0].wire)


def _steps(gate: object) -> Iterator[Turn | Reflection]:
    """The gate as one-wire rotations and controlled X gates."""
    match gate:
        case Reflection(name, wire, ()):
            yield from (Turn(wire, axis, angle) for axis, angle in _REFLECTIONS[name])
        case Reflection("X", _, _):
            yield gate
        case Reflection(name, wire, controls):
            to_x = Angle.constant(math.pi / 2 if name == "Z" else math.pi / 4)
            yield from (
                Turn(wire, "Y", to_x),
                Reflection("X", wire, controls),
                Turn(wire, "Y", to_x.times(-1)),
            )
        case Rotation((), _, ()):
            return
        case Rotation((), angle, controls):
            # The projector on the last control's bit is (1 ± Z) / 2.
            (wire, bit), others = controls[-1], controls[:-1]
            yield from _steps(Rotation((), angle.times(0.5), others))
            yield from _steps(Rotation(((wire, "Z"),), angle.times(0.5 - bit), others))
        case Rotation(((wire, axis),), angle, ()):
            yield Turn(wire, axis, angle)
        case Rotation():
            yield from _parity_rotation(gate)
        case _:
            raise ValueError(
                f"An IBM backend runs only rotations and reflections, not a {type(gate).__name__}. "
                "Noise channels need the native engine."
            )


def _parity_rotation(gate: Rotation) -> Iterator[Turn | Reflection]:
    """Gather the word's parity on its last wire, rotate that about Z, and undo the gathering."""
    wires = [wire for wire, _ in gate.word]
    turns = [Turn(w, _TO_Z[axis][0], Angle.constant(_TO_Z[axis][1])) for w, axis in gate.word if axis != "Z"]
    ladder = [Reflection("X", wire, ((before, 1),)) for before, wire in pairwise(wires)]
    yield from turns
    yield from ladder
    if gate.controls:
        for share in (0.5, -0.5):
            yield from (
                Turn(wires[-1], "Z", gate.angle.times(share)),
                Reflection("X", wires[-1], gate.controls),
            )
    else:
        yield Turn(wires[-1], "Z", gate.angle)
    yield from reversed(ladder)
    yield from (turn._replace(angle=turn.angle.times(-1)) for turn in turns)


def _radians(angle: Angle, angles: np.ndarray) -> np.ndarray:
    if angle.operand == CONSTANT:
        return np.full(len(angles), angle.offset)
    return angle.scale * angles[:, angle.element] + angle.offset


def _total(run: Run, angles: np.ndarray) -> np.ndarray:
    return np.sum([_radians(turn.angle, angles) for turn in run], axis=0)


def _euler(run: Run, angles: np.ndarray) -> list[np.ndarray]:
    """The three Z angles, in time order, with which ``Rz SX Rz SX Rz`` equals the run."""
    top, bottom = (
        np.ones(len(angles), complex),
        np.zeros(len(angles), complex),
    )  # Column 0 fixes all of SU(2).
    for turn in run:
        half = _radians(turn.angle, angles) / 2
        flipped = {"X": (bottom, top), "Y": (-1j * bottom, 1j * top), "Z": (top, -bottom)}[turn.axis]
        cos, sin = np.cos(half), -1j * np.sin(half)
        top, bottom = cos * top + sin * flipped[0], cos * bottom + sin * flipped[1]
    polar = 2 * np.arctan2(np.abs(bottom), np.abs(top))
    return [-np.angle(top) - np.angle(bottom), polar + math.pi, np.angle(bottom) - np.angle(top) + math.pi]
