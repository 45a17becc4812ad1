"""Find the gates that can affect each measurement, and drop the rest."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from qtorch.circuit.program import PauliMarginal, Program, Unitary, axes, renumber


class Cones(NamedTuple):
    """For each gate and each wire, the measurements that need it, as a bit set over terms then marginals."""

    gates: list[int]
    wires: list[int]


def bits(bit_set: int) -> Iterator[int]:
    """The positions of the set bits, ascending."""
    while bit_set:
        lowest = bit_set & -bit_set
        yield lowest.bit_length() - 1
        bit_set ^= lowest


def light_cones(program: Program) -> Cones:
    """Walk back from every measurement at once, skipping the gates that commute with it."""
    everything = (1 << len(program.terms) + len(program.marginals)) - 1
    if program.keeps_phase:
        return Cones([everything] * len(program.gates), [everything] * program.wires)

    # holds[wire][letter]: the measurements that, moved back to this time, may have that letter on the wire.
    holds: list[dict[str, int]] = [{} for _ in range(program.wires)]

    def mark(wire: int, letter: str, measurements: int) -> None:
        holds[wire][letter] = holds[wire].get(letter, 0) | measurements

    words = [term.word for term in program.terms]
    words += [
        tuple((wire, "U" if isinstance(each, PauliMarginal) else "Z") for wire in each.wires)
        for each in program.marginals
    ]
    for index, word in enumerate(words):
        for wire, letter in word:
            mark(wire, letter, 1 << index)

    needed = []
    for gate in reversed(program.gates):
        # The gradient of a matrix's entries leaves the unitary group, so such a gate never cancels.
        users = everything if isinstance(gate, Unitary) and gate.varies else 0
        gate_axes = axes(gate)
        for wire, axis in gate_axes:
            for letter, measurements in holds[wire].items():
                if letter != axis or axis == "U":
                    users |= measurements
        if users:
            for wire, axis in gate_axes:
                mark(wire, axis, users)
        needed.append(users)

    wires = [0] * program.wires
    for wire, letters in enumerate(holds):
        for measurements in letters.values():
            wires[wire] |= measurements
    if start := program.preparation:
        users = 0 if start.norm == "divide" else everything
        for wire in start.wires:
            users |= wires[wire]
        for wire in start.wires:
            wires[wire] = users
    return Cones(needed[::-1], wires)


def restrict(program: Program, cones: Cones, chosen: int) -> Program:
    """The smallest program that gives the ``chosen`` measurements (a bit set, as in `Cones`)."""
    wires = [wire for wire, users in enumerate(cones.wires) if users & chosen]
    start, terms = program.preparation, len(program.terms)
    indices = list(bits(chosen))
    kept = replace(
        program,
        gates=tuple(gate for gate, users in zip(program.gates, cones.gates, strict=True) if users & chosen),
        terms=tuple(program.terms[index] for index in indices if index < terms),
        marginals=tuple(program.marginals[index - terms] for index in indices if index >= terms),
        preparation=start if start and start.wires[0] in wires else None,
    )
    if len(wires) == program.wires:
        return kept
    return renumber(kept, {wire: index for index, wire in enumerate(wires)})


def prune(program: Program) -> Program:
    """Drop the gates and wires that no measurement depends on."""
    return restrict(program, light_cones(program), (1 << len(program.terms) + len(program.marginals)) - 1)
