"""The best circuits that a search has met."""

from typing import Any

import numpy as np

from qtorch.models.rl.environment import Circuit
from qtorch.models.rl.gates import CircuitSize, GateSet


class Records:
    """For each size, the circuit of the lowest energy."""

    def __init__(self, gate_set: GateSet, first: Circuit) -> None:
        self._gate_set = gate_set
        self.by_size: dict[CircuitSize, Circuit] = {}
        self.add(first)

    def add(self, circuit: Circuit) -> None:
        """Keep the circuit if it sets a record."""
        size = self._gate_set.size(circuit.actions)
        if size not in self.by_size or circuit.energy < self.by_size[size].energy:
            self.by_size[size] = circuit

    def lowest_energy(self, gates: float = np.inf) -> float:
        """Of the circuits with at most this many gates."""
        return min(circuit.energy for size, circuit in self.by_size.items() if size.gates <= gates)

    def smallest(self, ceiling: float, tolerance: float) -> Circuit:
        """The circuit of fewest gates, then CNOTs, then layers, whose energy is at most `ceiling`.

        If there is none, the ceiling is `tolerance` above the lowest energy.
        """
        if (lowest := self.lowest_energy()) > ceiling:
            ceiling = lowest + tolerance
        return self.by_size[min(size for size, circuit in self.by_size.items() if circuit.energy <= ceiling)]

    def state_dict(self) -> list[Any]:
        """The circuits as plain values."""
        return [
            (circuit.actions, circuit.angles.tolist(), circuit.energy) for circuit in self.by_size.values()
        ]

    def load_state_dict(self, state: list[Any]) -> None:
        """Replace the circuits with those of `state_dict`."""
        self.by_size = {}
        for actions, angles, energy in state:
            self.add(Circuit(tuple(actions), np.array(angles), energy))
