"""The axial next-nearest-neighbour Ising (ANNNI) chain, with open ends.

    H = − Σ XᵢXᵢ₊₁ + κ Σ XᵢXᵢ₊₂ − h Σ Zᵢ

Energies and both couplings are in units of the nearest-neighbour coupling. At h = 0 the ground state is
degenerate, so all states here have ∏Z = +1, which is where the ground state lies for every h > 0.
"""

from functools import lru_cache, partial
from typing import Annotated

import numpy as np
import pennylane as qml
import torch
from pennylane.operation import Operator
from pydantic import Field
from scipy import fft, sparse
from scipy.sparse.linalg import eigsh
from torch import Tensor

from qtorch.arguments import Count, NonNegative, Whole, checked
from qtorch.checks import require_circuit_size
from qtorch.physics.system import System, TrialState

__all__ = ["ANNNI"]

PHASES = ("ferromagnetic", "antiphase", "paramagnetic")
MIN_SPINS, MAX_SPINS = 4, 20  # The shortest chain holds one period of the antiphase.

_USUAL_SWEEPS = 2
_REACH = 4  # How many earlier spins can steer a spin in the trial circuit.
_DENSE_STATES = 128
_TOLERANCE = 1e-9


def ising_line(kappa: np.ndarray) -> np.ndarray:
    """The field at which the ferromagnet melts, for κ ≤ 0.5."""
    # The usual form, (1 − κ)(1 − root)/κ, with its 0/0 at κ = 0 divided out.
    root = np.sqrt((1 - 3 * kappa + 4 * kappa**2) / (1 - kappa))
    return (2 - 4 * kappa) / (1 + root)


def kosterlitz_thouless_line(kappa: np.ndarray) -> np.ndarray:
    """The field at which the floating phase melts, for κ ≥ 0.5."""
    return 1.05 * np.sqrt((kappa - 0.5) * (kappa - 0.1))


def floating_line(kappa: np.ndarray) -> np.ndarray:
    """The field at which the antiphase starts to float, for κ ≥ 0.5."""
    return 1.05 * (kappa - 0.5)


def phases(couplings: np.ndarray) -> np.ndarray:
    """The index (N,) in `PHASES` of each (κ, h) in `couplings` (N, 2). Floating counts as antiphase."""
    kappa, field = couplings.T
    ferromagnetic = field < ising_line(np.minimum(kappa, 0.5))
    antiphase = field < kosterlitz_thouless_line(np.maximum(kappa, 0.5))
    return np.select([ferromagnetic, antiphase], [0, 1], 2)


def hamiltonian_parts(spins: int) -> list[Operator]:
    """The three sums of H, with their signs, which are multiplied by 1, κ and h."""
    nearest, next_nearest = ([qml.X(i) @ qml.X(i + gap) for i in range(spins - gap)] for gap in (1, 2))
    return [-qml.sum(*nearest), qml.sum(*next_nearest), -qml.sum(*map(qml.Z, range(spins)))]


def lowest_energies(spins: int, kappa: float, field: float, count: int) -> np.ndarray:
    """At most `count` of the lowest energies, ascending."""
    matrix = _matrix(spins, kappa, field)
    if not field:
        return np.sort(matrix.diagonal())[:count]
    if matrix.shape[0] <= max(_DENSE_STATES, 2 * count):
        return np.linalg.eigvalsh(matrix.toarray())[:count]
    # A uniform start would miss the states that are odd under reflection.
    start = np.random.default_rng(0).random(matrix.shape[0])
    return np.sort(eigsh(matrix, count, which="SA", v0=start, return_eigenvectors=False))


def ground_state(spins: int, kappa: float, field: float) -> tuple[float, np.ndarray]:
    """The lowest energy, and the real amplitudes (2**spins,) of its state in PennyLane's order."""
    matrix = _matrix(spins, kappa, field)
    if field:
        # The ground state has no node in this basis, so a uniform start always overlaps it.
        start = np.ones(matrix.shape[0])
        (energy,), vectors = eigsh(matrix, 1, which="SA", v0=start, tol=_TOLERANCE)
        half = abs(vectors[:, 0])
    else:
        energy = matrix.diagonal().min()
        half = 1.0 * (matrix.diagonal() < energy + _TOLERANCE)
    whole = np.concatenate([half, half[::-1]])
    # A Fourier transform of length 2 is a Hadamard gate.
    amplitudes = fft.fftn(whole.reshape([2] * spins)).real.ravel()
    return float(energy), amplitudes / np.linalg.norm(amplitudes)


def _matrix(spins: int, kappa: float, field: float) -> sparse.csr_array:
    nearest, next_nearest, flips = _even_sector(spins)
    return sparse.diags_array(kappa * next_nearest - nearest, format="csr") - field * flips


@lru_cache(maxsize=1)
def _even_sector(spins: int) -> tuple[np.ndarray, np.ndarray, sparse.csr_array]:
    """The diagonals of Σ XᵢXᵢ₊₁ and Σ XᵢXᵢ₊₂, and the matrix of Σ Zᵢ, among eigenstates of every X.

    ∏Z flips all those spins, so an even state is known from the half in which the first spin points up.
    """
    size = 1 << spins - 1
    states = np.arange(size)
    signs = 1.0 - 2 * (states[:, None] >> np.arange(spins) & 1)
    nearest, next_nearest = ((signs[:, gap:] * signs[:, :-gap]).sum(1) for gap in (1, 2))
    flipped = states[:, None] ^ [*(1 << np.arange(spins - 1)), size - 1]
    entries = (
        np.ones(flipped.size),
        flipped.ravel().astype(np.int32),
        spins * np.arange(size + 1, dtype="i4"),
    )
    return nearest, next_nearest, sparse.csr_array(entries, shape=(size, size))


def trial_words(spins: int, sweeps: int) -> list[tuple[int, ...]]:
    """The wires of each rotation in `trial_circuit`: those that carry X, and last the one that carries Y."""
    require_circuit_size(gates=sweeps * spins * (_REACH + 1))
    words: list[tuple[int, ...]] = []
    for sweep in range(sweeps):
        chain = range(spins)[:: -1 if sweep % 2 else 1]
        for place, wire in enumerate(chain):
            earlier = chain[max(0, place - _REACH) : place]
            words += [(other, wire) for other in earlier]
            words += [(*earlier[-3:], wire)] if len(earlier) >= 3 else []
    return words


def trial_circuit(angles: Tensor, spins: int, sweeps: int) -> None:
    """Sweep along the chain, and tilt each spin from +z towards ±x as the X of the spins before it decide.

    There is one of the `angles` (..., words) for each of the `trial_words`. Every gate is real and conserves
    ∏Z, and one sweep is exact at h = 0 and h = ∞.
    """
    for index, wires in enumerate(trial_words(spins, sweeps)):
        qml.PauliRot(angles[..., index], "X" * (len(wires) - 1) + "Y", wires)


def _even_state(amplitudes: Tensor, spins: int) -> None:
    """Any real state with ∏Z = +1, from its `amplitudes` (2**(spins − 1),) in the basis of `_even_sector`."""
    qml.StatePrep(amplitudes, range(1, spins), normalize=True)
    qml.Hadamard(0)
    for wire in range(1, spins):
        qml.CNOT([0, wire])
    for wire in range(spins):
        qml.Hadamard(wire)


class ANNNI(System):
    """The chain at one point (`kappa`, `h`) of its phase diagram.

    `trial_state` has `sweeps` of rotations, by default two. No practical number of them is exact, so
    `complete_trial_state` has the amplitudes themselves as parameters. Giving `sweeps` turns that off.
    """

    unit = "J"

    @checked
    def __init__(
        self,
        spins: Annotated[Whole, Field(ge=MIN_SPINS, le=MAX_SPINS)] = 12,
        kappa: NonNegative = 0.5,
        h: NonNegative = 0.5,
        sweeps: Count | None = None,
    ) -> None:
        self.spins, self.kappa, self.h, self.sweeps = spins, kappa, h, sweeps

    def describe(self) -> list[str]:
        phase = PHASES[phases(np.array([[self.kappa, self.h]]))[0]]
        return [
            f"ANNNI chain of {self.spins} spins at κ = {self.kappa:g} and h = {self.h:g}, with ∏Z = +1",
            f"Energies are in units of the nearest-neighbour coupling J. The infinite chain is {phase} here",
        ]

    @property
    def wires(self) -> int:
        return self.spins

    def hamiltonian(self) -> Operator:
        return qml.dot([1.0, self.kappa, self.h], hamiltonian_parts(self.spins), pauli=True).operation()

    def exact_energies(self, count: int = 1) -> np.ndarray:
        return lowest_energies(self.spins, self.kappa, self.h, count)

    def trial_state(self) -> TrialState:
        sweeps = self.sweeps or _USUAL_SWEEPS
        angles = torch.zeros(len(trial_words(self.spins, sweeps)), dtype=torch.float64)
        circuit = partial(trial_circuit, spins=self.spins, sweeps=sweeps)
        return TrialState(circuit, angles, f"{sweeps}-sweep XY-rotation")

    def complete_trial_state(self) -> TrialState | None:
        if self.sweeps is not None:
            return None
        # This is |0…0⟩. The ground state has no node in this basis, so the two always overlap.
        size = 2 ** (self.spins - 1)
        start = torch.full((size,), size**-0.5, dtype=torch.float64)
        return TrialState(partial(_even_state, spins=self.spins), start, "amplitude")
