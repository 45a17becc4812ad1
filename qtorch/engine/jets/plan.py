"""Write a program as the tables of the jet kernel."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from qtorch.circuit.program import (
    CONSTANT,
    Angle,
    Controls,
    Marginal,
    Program,
    Reflection,
    Rotation,
    Unitary,
    Word,
    axes,
)
from qtorch.circuit.program import Gate as ProgramGate
from qtorch.engine.jets.sweeps import Masks, Permutation
from qtorch.engine.jets.tables import MATRIX, REFLECTION, TURN, Expectation, Gate, Matrix, Plan, Reading, Run

MAX_MATRIX_WIRES = 6
"""A wider dense gate is one large matrix product, which torch does as well."""


def has_jets(program: Program) -> bool:
    """Whether the kernel can run a program. It undoes each gate, and differentiates angles and amplitudes."""
    return not program.is_noisy and not any(
        isinstance(gate, Unitary) and (gate.varies or gate.lossy or len(gate.wires) > MAX_MATRIX_WIRES)
        for gate in program.gates
    )


def _count_y(word: Word) -> int:
    return sum(letter == "Y" for _, letter in word)


def _is_complex(program: Program) -> bool:
    return (
        (program.preparation is not None and program.preparation.amplitudes.imaginary is not None)
        or any(isinstance(gate, Rotation) and _count_y(gate.word) % 2 == 0 for gate in program.gates)
        or any(isinstance(gate, Unitary) and gate.matrix.imaginary is not None for gate in program.gates)
    )


def _lane_candidates(program: Program) -> list[int]:
    """The wires that no dense gate touches. Moving lanes takes time, so the least flipped come first."""
    dense = {wire for gate in program.gates if isinstance(gate, Unitary) for wire in gate.wires}
    flipped = Counter(
        gate.wire for gate in program.gates if isinstance(gate, Reflection) and gate.name != "Z"
    )
    for gate in program.gates:
        if isinstance(gate, Rotation):
            flipped.update(wire for wire, letter in gate.word if letter != "Z")
    return sorted(set(range(program.wires)) - dense, key=lambda wire: flipped[wire])


def _outcomes(bits: Sequence[int]) -> np.ndarray:
    """The sum of each subset of the numbers, with the first as the most significant bit."""
    sums: np.ndarray = np.zeros(1, np.int64)
    for bit in bits:
        sums = (sums[:, None] + [0, bit]).ravel()
    return sums


def _runs(gates: Sequence[ProgramGate], fusable: set[int], moving: Sequence[bool]) -> list[list[ProgramGate]]:
    """The gates in a valid order, where plain rotations of one wire join the run that is open on it."""
    runs: list[list[ProgramGate]] = []
    open_runs: dict[int, list[ProgramGate]] = {}
    for gate in gates:
        wires = [wire for wire, _ in axes(gate)]
        if isinstance(gate, Rotation) and gate.word and len(wires) == 1 and wires[0] in fusable:
            if wires[0] not in open_runs or (gate.angle.operand != CONSTANT and moving[gate.angle.operand]):
                runs.append([])
                open_runs[wires[0]] = runs[-1]
            open_runs[wires[0]].append(gate)
        else:
            runs.append([gate])
            for wire in wires:
                open_runs.pop(wire, None)
    return runs


class _Layout:
    """From its lowest bit, an index holds the wires in the lanes, any imaginary part, and other wires."""

    def __init__(self, program: Program, lane_wires: int) -> None:
        self.program, self.is_complex = program, _is_complex(program)
        in_lanes = _lane_candidates(program)[:lane_wires]
        self.lane_wires = len(in_lanes)
        others = [wire for wire in range(program.wires) if wire not in in_lanes]
        self.imaginary = self.is_complex << self.lane_wires
        self.bit = {wire: 1 << place for place, wire in enumerate(in_lanes)}
        self.bit |= {wire: 1 << place for place, wire in enumerate(others, self.lane_wires + self.is_complex)}
        self.gates: list[Gate] = []
        self.runs: list[Run] = []
        self.matrices: list[Matrix] = []

    def permutation(self, word: Word, controls: Controls = (), quarter_turns: int = 0) -> Permutation:
        """``(-i) ** quarter_turns`` times a Pauli word. Each Y is ``-i Z X``."""
        quarter_turns += _count_y(word)
        swaps_parts = self.imaginary if quarter_turns % 2 else 0
        masks = (
            swaps_parts + sum(self.bit[wire] for wire, letter in word if letter != "Z"),
            swaps_parts + sum(self.bit[wire] for wire, letter in word if letter != "X"),
            sum(self.bit[wire] for wire, _ in controls),
            sum(self.bit[wire] for wire, bit in controls if bit),
        )
        packs, lanes = zip(*(divmod(mask, 1 << self.lane_wires) for mask in masks), strict=True)
        return Permutation(Masks(*packs), Masks(*lanes), -1.0 if quarter_turns & 2 else 1.0)

    def add_gates(self, moving: Sequence[bool]) -> None:
        """Fill ``gates``, ``runs`` and ``matrices``. The ``moving`` operands are those with tangents."""
        start = self.program.preparation
        idle = set(range(self.program.wires)) - set(start.wires if start else ())
        fusable = {wire for wire, bit in self.bit.items() if bit >> self.lane_wires and self.is_complex}
        for run in _runs(self.program.gates, fusable, moving):
            idle -= {wire for gate in run for wire, axis in axes(gate) if axis != "Z" or len(run) > 1}
            first = len(self.gates)
            self.gates += [step for gate in run for step in self._steps(gate, idle)]
            if len(run) > 1:
                own, still = self.bit[axes(run[0])[0][0]], sum(self.bit[wire] for wire in idle)
                self.runs.append(
                    Run(first, len(run), Masks(own >> self.lane_wires, 0, still >> self.lane_wires, 0))
                )
            else:
                self.runs += [Run(place, 1, Masks(0, 0, 0, 0)) for place in range(first, len(self.gates))]

    def _steps(self, gate: ProgramGate, idle: set[int]) -> Iterator[Gate]:
        if isinstance(gate, Unitary):
            real, imaginary = gate.matrix
            places = _outcomes([self.bit[wire] >> self.lane_wires for wire in gate.wires])
            yield Gate(MATRIX, self.permutation(()), CONSTANT, len(self.matrices), 0.0, 0.0)
            self.matrices.append(Matrix(real, -1 if imaginary is None else imaginary, places))
            return
        assert isinstance(gate, Rotation | Reflection)
        # A wire that is still 0 acts as a control, since all other amplitudes are zero.
        controls = tuple((dict.fromkeys(idle, 0) | dict(gate.controls)).items())
        if isinstance(gate, Rotation):
            yield self._turn(gate.word, controls, gate.angle)
            return
        if gate.name == "X":
            by = self.permutation(((gate.wire, "X"),), controls)
        else:  # Z is a half turn of the phase where its wire is 1, which leaves half as many packs to visit.
            by = self.permutation((), tuple((dict(controls) | {gate.wire: 1}).items()), 2)
        yield Gate(REFLECTION, by, CONSTANT, 0, 0.0, 0.0)
        if gate.name == "H":
            yield self._turn(((gate.wire, "Y"),), controls, Angle.constant(math.pi / 2))

    def reading(self, marginal: Marginal) -> Reading:
        step = 2 if marginal.amplitudes else 1
        strides = {self.bit[wire]: step << place for place, wire in enumerate(reversed(marginal.wires))}
        controls = required = 0
        if marginal.amplitudes:
            strides[self.imaginary] = 1
            controls = sum(bit for wire, bit in self.bit.items() if wire not in marginal.wires)
            required = sum(self.bit[wire] for wire in marginal.ones)
        listed = [strides.get(1 << place, 0) for place in range(self.program.wires + self.is_complex)]
        offsets = _outcomes(listed[: self.lane_wires][::-1])
        return Reading(
            not marginal.amplitudes, marginal.column, listed[self.lane_wires :], offsets, controls, required
        )

    def prepared(self) -> np.ndarray:
        """The index of each real part that is given, and then of each imaginary one."""
        if (start := self.program.preparation) is None:
            return np.zeros(0, np.int64)
        real, imaginary = start.amplitudes
        places = _outcomes([self.bit[wire] for wire in start.wires])[: self.program.operands[real].size]
        return places if imaginary is None else np.concatenate([places, places + self.imaginary])

    def _turn(self, word: Word, controls: Controls, angle: Angle) -> Gate:
        axis = 1 + "XYZ".index(word[0][1]) if word else 0
        return Gate(TURN, self.permutation(word, controls, 1), *angle.times(0.5).reduced(), axis)


def plan_jets(program: Program, lane_wires: int, moving: Sequence[bool]) -> Plan:
    """The tables for a program that `has_jets`, with up to ``lane_wires`` of its wires in the lanes.

    ``moving`` says which operands have a tangent in any direction.
    """
    layout = _Layout(program, lane_wires)
    layout.add_gates(moving)
    return Plan(
        gates=layout.gates,
        runs=layout.runs,
        matrices=layout.matrices,
        expectations=[
            Expectation(layout.permutation(word), column, coefficient)
            for column, coefficient, word in program.terms
            if layout.is_complex or _count_y(word) % 2 == 0  # The others vanish in a real state.
        ],
        readings=[layout.reading(marginal) for marginal in program.marginals],
        prepared=layout.prepared(),
        packs=1 << program.wires + layout.is_complex - layout.lane_wires,
        lane_wires=layout.lane_wires,
        is_complex=layout.is_complex,
    )
