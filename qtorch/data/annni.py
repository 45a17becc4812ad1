"""The data module for the phases of the ANNNI chain."""

from functools import partial
from typing import Annotated, Literal

import numpy as np
from pydantic import Field
from tqdm import tqdm

from qtorch.arguments import Count, Whole, checked
from qtorch.checks import MAX_LISTED_WIRES
from qtorch.data.cache import Arrays, cached
from qtorch.data.phases import PhaseData, grid_points, require_room
from qtorch.data.splits import at_most
from qtorch.files import source_digest
from qtorch.physics import annni, annni_vqe

__all__ = ["ANNNIData"]

LIMITS = (1.0, 2.0)
"""The largest κ and h"""

_MAX_GRID = 1000
_AxisPoints = Annotated[Whole, Field(ge=8)]  # Fewer may miss a phase.


class ANNNIData(PhaseData):
    """Ground states (N, 2**spins), as real amplitudes. Training and validation lie on κ = 0 and h = 0.

    Args:
        spins: The length of the chain.
        states: "vqe", or "exact" for diagonalisation.
        vqe_sweeps, vqe_steps: The depth of the VQE's circuit, and its number of Adam steps.
        grid: The test set has this many values of κ in [0, 1], times as many of h in [0, 2].
        train_size, validation_size: Points on the two axes together.
        cache: Whether the states of a run are kept in the user's cache, if they took long.
        test_path, test_size, batch_size, split_seed: As for `ClassificationData`.
    """

    task = "qtorch.tasks.phases.ANNNITask"
    coupling_names = ("kappa", "h")
    phase_names = annni.PHASES

    @checked
    def __init__(
        self,
        spins: Annotated[Whole, Field(ge=annni.MIN_SPINS, le=MAX_LISTED_WIRES)] = 12,
        states: Literal["vqe", "exact"] = "vqe",
        vqe_sweeps: Count = 2,
        vqe_steps: Count = 300,
        grid: Annotated[Whole, Field(ge=4, le=_MAX_GRID)] = 20,
        train_size: _AxisPoints = 40,
        validation_size: _AxisPoints = 40,
        cache: bool = True,
        test_path: str | None = None,
        test_size: int | None = None,
        batch_size: int | None = None,
        split_seed: int = 0,
    ) -> None:
        super().__init__(
            test_path=test_path, test_size=test_size, batch_size=batch_size, split_seed=split_seed
        )
        self.spins, self.states, self.vqe_sweeps, self.vqe_steps = spins, states, vqe_sweeps, vqe_steps
        self.grid, self.axis_sizes, self.cache = grid, (train_size, validation_size), cache
        self.vqe_quality: dict[str, np.ndarray] = {}
        """After `setup`, the `energy_error`, `relative_error` and `fidelity` (N,) of each test state"""

    @property
    def method(self) -> str:
        solver = "VQE" if self.states == "vqe" else "exact diagonalisation"
        return f"{solver} of the ANNNI chain with {self.spins} spins"

    def phases(self, couplings: np.ndarray) -> np.ndarray:
        return annni.phases(couplings)

    def split_points(self) -> None:
        require_room(sum(self.axis_sizes), 2**self.spins)
        random = np.random.default_rng(self.split_seed)
        self.training, self.validation = (self.points(axis_points(size, random)) for size in self.axis_sizes)
        test, origin = self.points(grid_points(self.grid, *LIMITS)), f"on the {self.grid} × {self.grid} grid"
        if self.test_path is not None:
            test, origin, _ = self.source(self.test_path)
        self.test, self.classes = at_most(test, self.sizes["test_size"], self.split_seed), [0, 1, 2]
        if set(self.class_indices(self.test)) != set(self.classes):
            raise ValueError(f"The test set {origin} must have the labels 0, 1 and 2, and no others.")
        on_axes = "on the axes κ = 0 and h = 0"
        self.origins = {"training": on_axes, "validation": on_axes, "test": origin}

    def compute(self, couplings: np.ndarray) -> np.ndarray:
        require_room(len(couplings), 2**self.spins)
        if self.states == "exact":
            return self._exact(couplings)[1]
        return self._variational(couplings)[1]

    def compute_splits(self, couplings: np.ndarray) -> np.ndarray:
        require_room(len(couplings), 2**self.spins)
        solve = partial(self._solve_and_check, couplings)
        # The solvers' own text is part of the key, so that no other version's states are ever taken.
        solvers = source_digest(annni, annni_vqe)
        key = repr((self.spins, self.states, self.vqe_sweeps, self.vqe_steps, solvers)).encode()
        arrays = cached("annni", key + couplings.tobytes(), solve) if self.cache else solve()
        states = arrays.pop("states")
        self.vqe_quality = {name: values[-len(self.test) :] for name, values in arrays.items()}
        return states

    def _solve_and_check(self, couplings: np.ndarray) -> Arrays:
        exact_energies, exact_states = self._exact(couplings)
        if self.states == "exact":
            return {"states": exact_states}
        energies, states = self._variational(couplings)
        return {
            "states": states,
            "energy_error": energies - exact_energies,
            "relative_error": 1 - energies / exact_energies,
            "fidelity": np.vecdot(states, exact_states).astype(float) ** 2,
        }

    def _exact(self, couplings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        energies, states = np.empty(len(couplings)), np.empty((len(couplings), 2**self.spins), np.float32)
        for row, point in enumerate(tqdm(couplings, "Diagonalising", unit="state", delay=3, mininterval=1)):
            energies[row], states[row] = annni.ground_state(self.spins, *point)
        return energies, states

    def _variational(self, couplings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return annni_vqe.variational_ground_states(self.spins, couplings, self.vqe_sweeps, self.vqe_steps)


def axis_points(count: int, random: np.random.Generator) -> np.ndarray:
    """(count, 2): half on each axis, one at random in each of its equal intervals."""
    on_kappa, on_field = (
        (np.arange(size) + random.random(size)) / size for size in (count // 2, count - count // 2)
    )
    return np.concatenate([np.outer(on_kappa, (1, 0)), np.outer(on_field, (0, 1))]) * LIMITS
