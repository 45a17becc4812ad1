"""Optimising a circuit's angles in a few batched calls of the engine."""

from typing import NamedTuple, Protocol

import numpy as np
import torch
from scipy.linalg.lapack import dsyev

from qtorch.circuit.program import Gate, Marginal, Operand, Program
from qtorch.engine.direct.simulator import DirectSimulator

_NUDGE = 1e-6  # Radians, for the differences of gradients that give the Hessian.
_DAMPINGS = np.geomspace(1e-6, 1, 10)[:, None]  # Relative to the largest curvature.
_ESCAPES = np.array([0.1, -0.1, 0.5, -0.5, 1.5, -1.5])  # Radians.


class Landscape(Protocol):
    """A circuit's energy, for rows of angles (R, A) in radians."""

    def energies(self, angles: np.ndarray) -> np.ndarray:
        """(R,)"""

    def gradients(self, angles: np.ndarray) -> np.ndarray:
        """(R, A)"""


class Minimum(NamedTuple):
    """An energy, and the angles (A,) that give it."""

    energy: float
    angles: np.ndarray


class ProgramLandscape:
    """The energy of gates that read `angles` numbers from operand 0, under a dense Hamiltonian (2ⁿ, 2ⁿ).

    A search runs each circuit about ten times, which would not repay a plan. The program returns amplitudes,
    since one product with the matrix costs less than a hundred Pauli terms.
    """

    def __init__(self, gates: tuple[Gate, ...], angles: int, hamiltonian: np.ndarray) -> None:
        wires = len(hamiltonian).bit_length() - 1
        state = Marginal(0, tuple(range(wires)), amplitudes=True)
        self._program = Program(wires, (Operand(angles, per_row=True),), gates, state.width, (), (state,))
        self._simulator = DirectSimulator(self._program, torch.float64)
        self._transposed = hamiltonian.T

    def energies(self, angles: np.ndarray) -> np.ndarray:
        shape = len(angles), self._program.columns
        states = self._simulator.forward([torch.from_numpy(angles)], len(angles), shape)[0].numpy()
        return np.vecdot(states, self._times_hamiltonian(states))

    def gradients(self, angles: np.ndarray) -> np.ndarray:
        operands, shape = [torch.from_numpy(angles)], (len(angles), self._program.columns)
        states, kept = self._simulator.forward(operands, len(angles), shape, keep=True)
        cotangent = torch.from_numpy(self._times_hamiltonian(states.numpy()))
        (halves,) = self._simulator.backward(operands, len(angles), cotangent, [True], kept)
        assert halves is not None
        return 2 * halves.numpy()

    def _times_hamiltonian(self, states: np.ndarray) -> np.ndarray:
        """Real and imaginary parts alternate along each row."""
        return (states.view(np.complex128) @ self._transposed).view(np.float64)


def lowest(landscape: Landscape, angles: np.ndarray) -> Minimum:
    """The best of some rows of angles (R, A)."""
    energies = landscape.energies(angles)
    row = energies.argmin()
    return Minimum(float(energies[row]), angles[row].copy())


def minimise(landscape: Landscape, starts: np.ndarray, tolerance: float, iterations: int) -> Minimum:
    """Newton's method from the best of `starts` (R, A), until a step gains less than `tolerance`.

    One call gives the whole Hessian, and a second tries many steps. A new gate often starts on a saddle
    point, so the steps take each curvature as positive, and some follow the most negative one.
    """
    best = lowest(landscape, starts)
    count = starts.shape[1]
    nudges = _NUDGE * np.eye(count + 1, count, k=-1)
    for _ in range(iterations if count else 0):
        gradients = landscape.gradients(best.angles + nudges)
        curvatures, directions, _ = dsyev((gradients[1:] - gradients[0]) / _NUDGE)
        sizes = np.abs(curvatures)
        steps = -(gradients[0] @ directions) / (sizes + _DAMPINGS * max(sizes.max(), tolerance))
        moves = np.concatenate([steps @ directions.T, np.outer(_ESCAPES, directions[:, 0])])
        found = lowest(landscape, best.angles + moves)
        gain = best.energy - found.energy
        if gain > 0:
            best = found
        if gain < tolerance:
            break
    return best
