"""A device's noise as a few rates, and its insertion into a program."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from numbers import Real

import numpy as np
import pennylane as qml

from qtorch.circuit.program import Channel, Gate, Program, axes

Rate = float | Sequence[float]
"""A probability for every wire, or one for each wire in the order of the QNode's device."""


@dataclass(frozen=True)
class NoiseModel:
    """Errors that follow gates, and errors in reading a wire.

    A run of one-wire gates counts as one gate, since hardware merges it. After it, its wire is depolarised
    with the probability ``one_wire`` (as in ``qml.DepolarizingChannel``), then damped. After a gate on
    several wires, each of them is depolarised with the probability ``two_wire``, then damped
    ``two_wire_duration`` times over. ``readout`` is the probability of reading 1 for 0, and ``readout_one``
    of 0 for 1 (by default the same). Each rate is one number, or a list with one for each wire.

    A Pauli rotation, CNOT, CZ or matrix counts as one gate, with any controls. Other gates count as their
    decompositions, so a SWAP is three CNOTs. The circuit must measure ``expval``, ``var`` or ``probs``.
    """

    one_wire: Rate = 0.0
    two_wire: Rate = 0.0
    amplitude_damping: Rate = 0.0
    phase_damping: Rate = 0.0
    two_wire_duration: float = 1.0
    readout: Rate = 0.0
    readout_one: Rate | None = None

    def __post_init__(self) -> None:
        for field in fields(self):
            value, limit = getattr(self, field.name), math.inf if field.name == "two_wire_duration" else 1
            if value is not None and not all(
                isinstance(r, Real) and 0 <= float(r) <= limit for r in np.ravel(value)
            ):
                raise ValueError(
                    f"The noise setting {field.name} must lie between 0 and {limit}, not {value}."
                )

    def apply(self, program: Program) -> Program:
        """The program with this noise as channels."""
        for name, rate in vars(self).items():
            if np.ndim(rate) and len(rate) != program.wires:
                raise ValueError(
                    f"The noise setting {name} has {len(rate)} rates for {program.wires} wires. "
                    "Give one for each wire of the QNode's device, in its order."
                )
        gates: list[Gate] = []
        unfinished: dict[int, None] = {}

        def finish_runs(wires: Sequence[int]) -> None:
            for wire in [wire for wire in wires if wire in unfinished]:
                gates.extend(self._after_gate(wire, "one_wire", 1.0))
                del unfinished[wire]

        for gate in program.gates:
            wires = [wire for wire, _ in axes(gate)]
            if len(wires) < 2 and not isinstance(gate, Channel):
                unfinished.update(dict.fromkeys(wires))
                gates.append(gate)
                continue
            finish_runs(wires)
            gates.append(gate)
            for wire in () if isinstance(gate, Channel) else wires:
                gates += self._after_gate(wire, "two_wire", self.two_wire_duration)
        finish_runs(list(unfinished))

        for wire in range(program.wires):
            up, down = (
                self._rate(name, wire)
                for name in ("readout", "readout" if self.readout_one is None else "readout_one")
            )
            if up or down:
                chances = np.array([1 - up, down, up, 1 - down])
                gates.append(
                    Channel((wire,), tuple(np.diag(np.sqrt(chances)).ravel().tolist()), at_readout=True)
                )
        return replace(program, gates=tuple(gates))

    def _rate(self, name: str, wire: int) -> float:
        rate = getattr(self, name)
        return float(rate[wire] if np.ndim(rate) else rate)

    def _after_gate(self, wire: int, depolarizing: str, duration: float) -> list[Channel]:
        """The wire's errors as one channel, if it has any."""
        steps = [(qml.DepolarizingChannel, self._rate(depolarizing, wire))]
        for kind, name in ((qml.AmplitudeDamping, "amplitude_damping"), (qml.PhaseDamping, "phase_damping")):
            steps.append((kind, 1 - (1 - self._rate(name, wire)) ** duration))
        kraus = [np.eye(2)]
        for kind, rate in steps:
            if rate:
                kraus = [later @ earlier for later in kind.compute_kraus_matrices(rate) for earlier in kraus]
        return [Channel((wire,), tuple(np.ravel(kraus).tolist()))] if len(kraus) > 1 else []
