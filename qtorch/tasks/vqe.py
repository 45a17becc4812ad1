"""The task of finding a ground state with a fixed circuit."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from lightning.pytorch.callbacks import EarlyStopping

from qtorch.circuit.separable import separable
from qtorch.metrics.energies import summarise_energies
from qtorch.models.means import Reading
from qtorch.models.minimised import is_trainable, optimizer_needs_fixed_objective
from qtorch.models.vqe import VQE
from qtorch.nn.ablation import Ablation
from qtorch.physics.system import System
from qtorch.report.page import Section
from qtorch.report.vqe import convergence_section, trial_circuit_section
from qtorch.tasks.energy import EnergyTask
from qtorch.tasks.task import Outcome
from qtorch.training.fit import Fit, FitOptions

_EXACT_STEPS = 1000
_SHOT_STEPS = 200
_COSTLY_STEPS = 40
_SHOT_SEARCH_STEPS = 2  # Each of them is many evaluations.
_VALIDATIONS = 20
_MAX_LISTED_ANGLES = 6
_SETTLED_VALIDATIONS, _SETTLED_SHARE = 3, 1e-3  # Over so many, the energy moves by this share of its error.
_RICHER_CIRCUITS = (
    "The energy has settled, so the circuit is too simple or sits in a local minimum. "
    "Try a deeper one, the system's own with model.complete=true or, for a nucleus, model=adapt_vqe."
)


class VQETask(EnergyTask):
    """Sets the energy that `VQE` reaches beside the exact one."""

    title = "Ground state"
    model_type = VQE
    pairing = "model=vqe takes a system, such as system=deuteron or system=lmg."

    def trainer_defaults(self, model: VQE, chosen: Mapping[str, Any], steps: int) -> dict[str, Any]:
        searches = optimizer_needs_fixed_objective(model)
        steps = chosen.get("max_steps", _usual_steps(model, searches))
        interval = 1 if searches else max(1, steps // _VALIDATIONS)
        return super().trainer_defaults(model, chosen, steps) | {
            "max_steps": steps,
            "val_check_interval": interval,
        }

    def ablate(self, model: VQE, ablation: Ablation) -> None:
        if ablation == "linear":
            raise ValueError("A linear map gives no state, and so no energy. Use frozen or separable.")
        if ablation == "separable":  # A state that is loaded as amplitudes would stay entangled.
            model.choose_circuit(complete=False)
        super().ablate(model, ablation)
        for state in model.states if ablation == "separable" else ():  # Observables use the trial circuit.
            state.trial = state.trial._replace(circuit=separable(state.trial.circuit))

    def fit(self, model: VQE, system: System, options: FitOptions) -> Fit:
        if not is_trainable(model):
            return Fit({}, [], 0.0)
        if (
            optimizer_needs_fixed_objective(model) and not model.shots
        ):  # Only then does the energy never rise.
            converged = EarlyStopping("val/loss", 1e-15, patience=5, check_on_train_epoch_end=False)
            options = options.with_callbacks(converged)
        return super().fit(model, system, options)

    @torch.no_grad()
    def test(self, model: VQE, system: System, fit: Fit) -> Outcome:
        state = model.state
        # Fresh shots: the lowest energy seen in training would be biased downwards.
        readings = np.array([basis(model.repeats).numpy() for basis in model.states])
        energy, shot_error = Reading.of(readings[-1])

        levels, study = self.study(model, system, readings)
        exact = system.exact_energies(len(levels))
        ideal = None if model.backend.capabilities.state else state.noiseless_energy(state.angles)
        limit = _limit(model, fit, energy, ideal, exact[0])
        metrics, findings = summarise_energies(
            levels,
            exact,
            system.unit,
            model.target_error,
            shot_error=shot_error,
            limit=limit,
            in_ground_state=state.is_ground_state(),
        )
        if not limit and energy > exact[0] and not metrics["target_reached"]:
            findings.append(_RICHER_CIRCUITS)
        if ideal is not None:
            metrics["energy_noiseless"] = ideal
            findings.append(
                f"Without shots or noise, the same circuit gives {ideal:.6f} {system.unit}".rstrip()
                + ". That part of the error is the optimiser's, and the rest is the backend's."
            )

        def sections() -> Sequence[Section]:
            start = state.noiseless_energy(state.trial.angles)
            target = None if model.shots else model.target_error  # Far below the shots' scatter.
            curve = convergence_section(start, fit.epochs, exact[0], system.unit, target)
            return [curve, *study.sections(), trial_circuit_section(state)]

        circuit = f"The {state.trial.name} circuit has {len(state.angles)} parameter(s)"
        if 0 < len(state.angles) <= _MAX_LISTED_ANGLES:
            circuit += ": " + ", ".join(f"{angle:.6f}" for angle in state.angles)
        return Outcome(metrics | study.metrics, study.tables, sections, [*findings, *study.findings, circuit])

    def study(self, model: VQE, system: Any, readings: np.ndarray) -> tuple[list[float], Outcome]:
        """The energy levels found, and what a particular system adds to the results.

        `readings` (states, repeats) are the energies of `model.states`.
        """
        return [Reading.of(readings[-1]).energy], Outcome({})


def _usual_steps(model: VQE, searches: bool) -> int:
    if not model.shots:
        return _EXACT_STEPS
    if searches:
        return _SHOT_SEARCH_STEPS
    return _SHOT_STEPS if model.backend.capabilities.cost == "low" else _COSTLY_STEPS


def _limit(model: VQE, fit: Fit, energy: float, ideal: float | None, exact: float) -> str | None:
    """What keeps the energy up, unless it has settled. `ideal` is the energy without shots or noise."""
    if ideal is not None and energy - ideal > ideal - exact:
        return "the backend's noise causes most of the error"
    last = [epoch["val/energy"] for epoch in fit.epochs[-_SETTLED_VALIDATIONS:]]
    is_settled = len(last) == _SETTLED_VALIDATIONS and np.ptp(last) < _SETTLED_SHARE * abs(energy - exact)
    return None if is_settled or not last else "the energy was still changing when the steps ran out"
