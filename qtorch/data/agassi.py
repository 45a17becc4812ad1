"""The data module for the phases of the extended Agassi model."""

from dataclasses import replace
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from qtorch.arguments import Count, Positive, Whole, checked
from qtorch.data.classification import Source
from qtorch.data.examples import Examples
from qtorch.data.phases import PhaseData, grid_points, require_room
from qtorch.physics import agassi

__all__ = ["AgassiData"]

LIMIT = 2.0
"""The largest value of each coupling"""
CUTS = (
    (None, 0.5, 0.5),
    (0.5, None, 0.5),
    (0.5, 0.5, None),
    (None, 1.5, 0.5),
    (1.5, 0.5, None),
    (0.5, 1.5, None),
)
"""A line through each boundary between two phases. None is the coupling that varies"""

_MAX_GRID = 200
_SPLIT: dict[str, Any] = {"validation_fraction": 0.03, "test_fraction": 0.1, "batch_size": 256}


class AgassiData(PhaseData):
    """The correlation C_z(t) of the first two qubits, (N, 1, times), after a quench from the lower level.

    Args:
        evolution: "trotter" runs a circuit on `backend`, and "exact" diagonalises the Hamiltonian.
        trotter_steps: The number of steps to every time.
        taper: Whether the circuit leaves out the four of its eight qubits that conserved parities fix.
        site_order: "descending" for m = 2, 1, −1, −2 within a level, or "paired" for 1, −1, 2, −2.
        grid: The number of values in [0, 2] of each of χ, Σ and Λ.
        times, max_time: The number of equally spaced times, and the last, in units of ħ/ε.
        backend: As for `QuantumLayer`.
        settings: Those of `ClassificationData`. By default, 3% of the points validate, 10% test, and a batch
            holds 256.
    """

    task = "qtorch.tasks.phases.AgassiTask"
    coupling_names = ("chi", "sigma", "lambda")
    phase_names = agassi.PHASES

    @checked
    def __init__(
        self,
        evolution: Literal["trotter", "exact"] = "trotter",
        trotter_steps: Count = 6,
        taper: bool = True,
        site_order: Literal["descending", "paired"] = "descending",
        grid: Annotated[Whole, Field(ge=4, le=_MAX_GRID)] = 21,
        times: Count = 100,
        max_time: Positive = 10.0,
        backend: Any = None,
        **settings: Any,
    ) -> None:
        super().__init__(**_SPLIT | settings)
        self.evolution, self.trotter_steps, self.taper = evolution, trotter_steps, taper
        self.site_order, self.grid, self.times, self.max_time = site_order, grid, times, max_time
        self.backend = backend

    @property
    def method(self) -> str:
        circuit = f"a circuit of {self.trotter_steps} Trotter steps on {4 if self.taper else 8} qubits"
        return f"{circuit if self.evolution == 'trotter' else 'exact evolution'} for the Agassi model"

    def phases(self, couplings: np.ndarray) -> np.ndarray:
        return agassi.phases(couplings)

    def sources(self) -> tuple[Source, Source | None]:
        if self.path is not None:
            return self.source(self.path), None
        points = self.points(grid_points(self.grid, LIMIT, LIMIT, LIMIT))
        return Source(points, f"on the {self.grid} × {self.grid} × {self.grid} grid"), None

    def compute(self, couplings: np.ndarray) -> np.ndarray:
        require_room(len(couplings), self.times)
        times = np.arange(1, self.times + 1) * self.max_time / self.times
        if self.evolution == "exact":
            curves = agassi.exact_correlations(couplings, times, self.site_order)
        else:
            curves = agassi.trotter_correlations(
                couplings, times, self.site_order, self.trotter_steps, self.taper, self.backend
            )
        return curves[:, None].astype(np.float32)

    def cuts(self) -> Examples:
        """Points along each of the `CUTS`, which the identifier `cut` numbers. None is on the grid."""
        count = 2 * (self.grid - 1)
        values = (np.arange(count) + 0.5) * LIMIT / count
        couplings = np.array(
            [[value if each is None else each for each in cut] for cut in CUTS for value in values]
        )
        points = self.points(couplings)
        identifiers = points.identifiers.assign(cut=np.arange(len(points)) // count)
        return replace(points, inputs=self.compute(couplings), identifiers=identifiers)
