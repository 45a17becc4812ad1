"""What a VQE run adds for the deuteron: the infinite basis, and each Pauli term against θ."""

from functools import partial
from typing import cast

import numpy as np
import pandas as pd
import torch

from qtorch.backends import NativeBackend
from qtorch.metrics.jackknife import jackknife_error
from qtorch.models.means import Reading
from qtorch.models.vqe import VQE, VariationalState
from qtorch.physics.deuteron import UCC, Deuteron
from qtorch.physics.luescher import BOX_LENGTHS, extrapolate
from qtorch.report.page import Section
from qtorch.report.vqe import extrapolation_section, pauli_term_section
from qtorch.tasks.task import Outcome
from qtorch.tasks.vqe import VQETask

_SCANNED_ANGLES = 17


class DeuteronTask(VQETask):
    """VQE for the deuteron, extrapolated to an infinite basis."""

    data_type = Deuteron
    tables = ("energies.csv", "extrapolation.csv", "pauli_terms.csv")

    def study(self, model: VQE, system: Deuteron, readings: np.ndarray) -> tuple[list[float], Outcome]:
        levels, _ = super().study(model, system, readings)
        return levels, _extrapolation_study(model, readings)


def _extrapolation_study(model: VQE, readings: np.ndarray) -> Outcome:
    """`readings` (states, repeats) are the energies of `model.states`, in MeV."""
    systems = [cast(Deuteron, state.system) for state in model.states]
    energies = pd.DataFrame(
        {
            "states": [system.states for system in systems],
            "energy": readings.mean(1),
            "error": [Reading.of(row).error or 0.0 for row in readings],
            "exact": [system.exact_energies()[0] for system in systems],
        }
    )
    fits = _extrapolations(readings[: len(BOX_LENGTHS)], energies.exact.to_numpy())
    converged = fits.dropna(subset=["energy", "error"])
    scans = [_scan(state, model.shots) for state in model.states if state.trial.name == UCC]

    metrics = {f"basis/{row.states}/energy": row.energy for row in energies.itertuples()}
    metrics |= {f"luescher/N{row.states}_order{row.order}": row.energy for row in converged.itertuples()}
    findings = []
    if len(converged):
        *_, best = converged.itertuples()
        metrics |= {"energy_extrapolated": best.energy, "luescher/order": best.order}
        metrics |= {"energy_extrapolated_shot_error": best.error} if model.shots else {}
        error = f" ± {best.error:.4f}" if model.shots else ""
        findings.append(
            f"Infinite basis: {best.energy:.4f}{error} MeV, by Lüscher's formula of order {best.order} "
            f"on up to {best.states} states"
        )
    if failed := len(fits) - len(converged):
        findings.append(f"{failed} of {len(fits)} Lüscher fits found no bound state in these energies.")

    def sections() -> list[Section]:
        return [extrapolation_section(energies, fits), *map(pauli_term_section, scans)]

    tables = {"energies.csv": energies, "extrapolation.csv": fits}
    if scans:
        tables["pauli_terms.csv"] = pd.concat(scans)
    return Outcome(metrics, tables, sections, findings)


def _extrapolations(readings: np.ndarray, exact: np.ndarray) -> pd.DataFrame:
    """A row for each number of states and each order. A fit that fails leaves its cells empty."""
    rows = []
    for states in range(2, len(readings) + 1):
        for order in range(1, states + 1):
            limit, repeats = partial(extrapolate, order=order), readings[:states].T
            error = jackknife_error(limit, repeats) if len(repeats) > 1 else 0.0
            rows.append((states, order, limit(repeats.mean(0)), error, limit(exact[:states])))
    table = pd.DataFrame(rows, columns=["states", "order", "energy", "error", "exact"], dtype=float)
    return table.astype({"states": int, "order": int})


def _scan(state: VariationalState, shots: int | None) -> pd.DataFrame:
    """Each Pauli word's mean over a period of the last angle, θ, with any other at its optimum."""
    words = [word for word in state.hamiltonian.pauli_rep if word]
    names = ["".join(f"{word[wire]}{wire}" for wire in sorted(word)) for word in words]
    angles = state.angles.detach().repeat(_SCANNED_ANGLES, 1)
    angles[:, -1] = torch.linspace(-np.pi, np.pi, _SCANNED_ANGLES, dtype=angles.dtype)
    means, exact = (
        state.measure([word.operation() for word in words], angles, backend).numpy().ravel()
        for backend in (state.backend, NativeBackend())
    )
    # Binomial, with one more shot of each sign, so that shots that all agree have an error too.
    errors = np.sqrt((1 - (means.clip(-1, 1) * shots / (shots + 2)) ** 2) / shots) if shots else 0.0
    return pd.DataFrame(
        {
            "states": state.system.wires,
            "theta": angles[:, -1].numpy().repeat(len(words)),
            "term": names * _SCANNED_ANGLES,
            "mean": means,
            "error": errors,
            "exact": exact,
        }
    )
