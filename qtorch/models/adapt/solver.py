"""Which circuits to grow, and when to stop.

ADAPT stalls in any eigenstate, since every gradient vanishes there, and from some determinants it heads for
an excited one. A stalled eigenstate is therefore kept, and penalised while a new circuit grows from another
determinant. The same penalty leads from the ground state to the excited states.
"""

import logging
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal

import numpy as np
import torch
from pydantic import Field
from torch import nn

from qtorch.arguments import Count, NonNegative, Number, Whole, checked
from qtorch.models.adapt.ansatz import Ansatz
from qtorch.models.adapt.growth import STATIONARY, Growth
from qtorch.models.adapt.measurement import Measurement
from qtorch.models.adapt.simulator import Simulator
from qtorch.models.stepwise import StepwiseModule
from qtorch.physics.shell import ShellModel
from qtorch.physics.shell.excitations import cnot_count, coupled_cluster, particle_hole_doubles
from qtorch.physics.shell.system import lowest_index

log = logging.getLogger(__name__)

MAX_STATES = 20

_EXACT_LEVELS = 3  # Diagonalised even if fewer are sought, for the report.
_LAYERS_PER_LINE = 100  # Of the log.
_EIGENSTATE_SPREAD = 1e-3  # MeV
_SOLVED = 1e-10  # A stall at this relative error is the limit of precision, and no reason to start again.


class AdaptVQE(StepwiseModule):
    """Finds the lowest states of a nucleus. Afterwards `levels` holds an `Ansatz` for each, ascending.

    Args:
        system: The nucleus, after its `setup`.
        target_error: A circuit is finished once it is this near its exact level, as a share of the exact
            ground-state energy, and is in that level: mostly its state, and with its J. The exact levels have
            no other influence. None is the same as 0.
        max_layers: Or once it has this many layers.
        states: The number of levels to find.
        ansatz: "adapt", or "ucc" for fixed singles and doubles.
        trotter_steps: How often the UCC layers are repeated, each time with angles of their own.
        start: "determinant", or "2p2h" to begin with its two-particle two-hole admixtures.
        occupied: The qubits of the first determinant. By default, those of the lowest in energy.
        restarts: The most new circuits to grow for a level, after the first has stalled.
        penalty: In MeV, on the weight of each state found before. It must exceed the gaps that are sought.
        precision: The angles are optimised until their gradients are this share of the pool's largest.
        measurement: The arguments of a `Measurement`.
        optimizer: Not used, since the angles are optimised by BFGS.
    """

    task = "qtorch.tasks.adapt.AdaptTask"
    unused_groups = ("trainer", "optimizer")

    @checked
    def __init__(
        self,
        system: ShellModel,
        target_error: Annotated[NonNegative, Field(le=1)] | None = 1e-8,
        max_layers: Annotated[Whole, Field(ge=0)] = 2000,
        states: Annotated[Count, Field(le=MAX_STATES)] = 1,
        ansatz: Literal["adapt", "ucc"] = "adapt",
        trotter_steps: Count = 1,
        start: Literal["determinant", "2p2h"] = "determinant",
        occupied: Sequence[int] | None = None,
        restarts: Annotated[Whole, Field(ge=0)] = 10,
        penalty: Annotated[Number, Field(ge=0.001, le=1000)] = 30.0,
        precision: Annotated[NonNegative, Field(le=0.3)] = 0.01,
        measurement: dict[str, Any] | None = None,
        optimizer: object = None,
    ) -> None:
        super().__init__()
        self.register_load_state_dict_pre_hook(AdaptVQE._take_shapes)
        target_error = 0 if target_error is None else target_error
        if ansatz == "ucc" and start != "determinant":
            raise ValueError(f"start must be determinant with ansatz=ucc, not {start!r}.")
        self.system, self.target_error, self.max_layers = system, target_error, max_layers
        self.states, self.ansatz, self.trotter_steps = min(states, len(system.space)), ansatz, trotter_steps
        self.start, self.restarts, self.penalty, self.precision = start, restarts, penalty, precision
        self.measurement = Measurement(**measurement or {})
        self._first = None if occupied is None else _determinant(occupied, system)
        self.restore({"levels": [], "stalls": [], "eigenstates": [], "tried": [], "growing": None})

    def exact_states(self) -> tuple[np.ndarray, np.ndarray]:
        """The exact energies and states (count, D) that the run is compared with, and at least one more."""
        return self.system.exact_states(max(self.states + 1, _EXACT_LEVELS))

    def steps(self) -> Iterator[dict[str, float]]:
        """A step begins a circuit, or adds a layer to it."""
        self.measurement.check(self.system)
        exact = self.exact_states()[0].tolist()
        scale = abs(exact[0]) or 1.0  # The core alone has no energy.
        while (level := len(self.levels)) < self.states:
            if (growth := self._growth) is None:
                growth = self._begin()
            else:
                growth.add_layer()
                self._cnots += cnot_count(growth.excitations[-1])
            is_stalled = growth.steepest < STATIONARY
            must_end = is_stalled or len(growth.angles) >= self.max_layers or self.ansatz == "ucc"
            ceiling = exact[level] + self.target_error * scale
            if is_finished := must_end or self._has_arrived(growth, level, ceiling):
                growth.converge()
                is_finished = must_end or self._has_arrived(growth, level, ceiling)
            error = abs(growth.survey.energy - exact[level])
            values = {
                "level": level,
                "restart": len(self._tried) - 1,
                "layers": len(growth.angles),
                "cnots": self._cnots,
                "energy": growth.survey.energy,
                "energy_error": error,
                "energy_relative_error": error / scale,
                "gradient": growth.steepest,
            }
            if values["layers"] and not values["layers"] % _LAYERS_PER_LINE:
                log.info(
                    "Level %(level)d, layer %(layers)d: %(energy).6f MeV, error %(energy_relative_error).2g",
                    values,
                )
            if is_finished:
                tolerance = max(self.target_error, _SOLVED) * scale
                self._finish(growth, is_stalled, [energy + tolerance for energy in exact])
            yield values

    def progress(self) -> dict[str, Any]:
        growing = None
        if growth := self._growth:
            growing = [
                list(growth.excitations),
                *map(torch.tensor, (growth.angles, growth.gradient, growth.inverse)),
            ]
        return {
            "levels": [dict(ansatz.state_dict()) for ansatz in self.levels],
            "stalls": [dict(ansatz.state_dict()) for ansatz in self._stalls],
            "eigenstates": [dict(ansatz.state_dict()) for ansatz in self._eigenstates],
            "tried": list(self._tried),
            "growing": growing,
        }

    def restore(self, progress: dict[str, Any]) -> None:
        self.levels: Any = nn.ModuleList(Ansatz(**state) for state in progress["levels"])
        # Circuits that no level has claimed. Only eigenstates may be penalised without moving the minimum.
        self._stalls = [Ansatz(**state) for state in progress["stalls"]]
        self._eigenstates = [Ansatz(**state) for state in progress["eigenstates"]]
        self._tried: list[int] = list(progress["tried"])  # The determinants begun from, for this level.
        self._growth: Growth | None = None
        if progress["growing"]:
            excitations, *arrays = progress["growing"]
            self._growth = self._empty_circuit(self._tried[-1], self._avoided())
            self._growth.resume(excitations, *(array.numpy().copy() for array in arrays))
            self._cnots = sum(map(cnot_count, excitations))

    def _take_shapes(self, state: dict[str, Any], prefix: str, *_: Any) -> None:
        """The circuits' shapes are part of what was learnt."""
        names = ("determinant", "excitations", "angles")
        self.levels = nn.ModuleList(
            Ansatz(*(state[f"{prefix}levels.{level}.{name}"] for name in names))
            for level in range(self.states)
        )

    def _has_arrived(self, growth: Growth, level: int, ceiling: float) -> bool:
        """A loose target alone could be met by a neighbouring level."""
        if growth.survey.objective > ceiling:
            return False
        return self.system.is_in_level(growth.simulator.state(growth.angles), level)

    def _avoided(self) -> list[np.ndarray]:
        return [ansatz.amplitudes(self.system) for ansatz in (*self.levels, *self._eigenstates)]

    def _empty_circuit(self, determinant: int, avoided: list[np.ndarray]) -> Growth:
        simulator = Simulator(self.system, determinant, avoided, self.penalty)
        return Growth(simulator, self.system.space.pool, self.precision)

    def _begin(self) -> Growth:
        """Start from the untried determinant that is lowest in energy, penalties included."""
        space, avoided = self.system.space, self._avoided()
        energies = self.system.operator.diagonal + sum(self.penalty * state**2 for state in avoided)
        energies[[space.index(determinant) for determinant in self._tried]] = np.inf
        determinant = space.determinant(lowest_index(energies))
        if self._first is not None and not (self._tried or self.levels):
            determinant = self._first
        self._tried.append(determinant)
        self._growth = growth = self._empty_circuit(determinant, avoided)
        if self.ansatz == "ucc":
            layers = coupled_cluster(space.modes, space.pool, determinant).tolist()
            if (count := len(layers) * self.trotter_steps) > self.max_layers:
                raise ValueError(f"This UCC ansatz has {count:,} layers. Raise max_layers to allow them.")
            growth.begin_with(layers * self.trotter_steps)
        elif self.start == "2p2h":
            doubles = particle_hole_doubles(space.pool, determinant)
            couplings = abs(growth.survey.gradients[doubles])
            strongest = np.argsort(-couplings.round(7), kind="stable")[: np.sum(couplings > STATIONARY)]
            growth.begin_with(space.pool[doubles[strongest[: self.max_layers]]].tolist())
        self._cnots = sum(map(cnot_count, growth.excitations))
        return growth

    def _finish(self, growth: Growth, is_stalled: bool, ceilings: list[float]) -> None:
        """Give each next level the lowest circuit so far, unless that misses it and a restart may help."""
        ansatz = Ansatz(self._tried[-1], growth.excitations, growth.angles)
        (self._eigenstates if growth.survey.spread < _EIGENSTATE_SPREAD else self._stalls).append(ansatz)
        self._growth = None
        may_restart = is_stalled and len(self._tried) < min(self.restarts + 1, len(self.system.space))
        while len(self.levels) < self.states and (candidates := self._stalls + self._eigenstates):
            best, level = min(candidates, key=self._energy), len(self.levels)
            state = best.amplitudes(self.system)
            if may_restart and (
                self.system.energy(state) > ceilings[level] or not self.system.is_in_level(state, level)
            ):
                return
            self.levels.append(best)
            self._eigenstates = [ansatz for ansatz in self._eigenstates if ansatz is not best]
            self._stalls, self._tried, may_restart = [], [], True
        if len(self.levels) == self.states > 1:  # A later circuit may end below one that stopped short.
            self.levels = nn.ModuleList(sorted(self.levels, key=self._energy))

    def _energy(self, ansatz: Ansatz) -> float:
        return self.system.energy(ansatz.amplitudes(self.system))


def _determinant(occupied: Sequence[int], system: ShellModel) -> int:
    if not isinstance(occupied, list | tuple) or not all(
        type(p) is int and 0 <= p < system.wires for p in occupied
    ):
        raise ValueError(f"occupied must list qubits from 0 to {system.wires - 1}, not {occupied!r}.")
    determinant = sum(1 << qubit for qubit in set(occupied))
    system.space.index(determinant)
    return determinant
