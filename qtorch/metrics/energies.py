"""How variational energies compare with exact ones."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_ROUNDING = 1e-9  # Relative to the energy.
_SIGNIFICANT = 3  # Standard errors.


class EnergySummary(NamedTuple):
    """What every ground-state solver reports."""

    metrics: dict[str, float]
    findings: list[str]


def summarise_energies(
    energies: Sequence[float] | np.ndarray,
    exact: Sequence[float] | np.ndarray,
    unit: str = "",
    target: float | None = None,
    relative: bool = False,
    shot_error: float | None = None,
    limit: str | None = None,
    in_ground_state: bool = True,
) -> EnergySummary:
    """Metrics and findings for a solver's levels, ground state first, beside the `exact` ones.

    `target` is the error that the ground state should reach, in `unit` or, if `relative`, as a share of the
    exact energy. `shot_error` is the standard error of a ground-state energy that comes from shots.
    `limit` says what ended the run or bounds its accuracy. Without one, a run above its target has stalled.
    A solver that is not `in_ground_state` misses its target, whatever its energy.
    """
    if not np.isfinite(energies).all():
        raise FloatingPointError("The energy is NaN or infinite, so the run has diverged.")
    energy, ground = float(energies[0]), float(exact[0])
    suffix, error = f" {unit}".rstrip(), abs(energy - ground)
    metrics = {"energy": energy, "energy_exact": ground, "energy_error": error}
    line = f"Energy {energy:.8f}{suffix}, exact {ground:.8f}: an error of {error:.2g}{suffix}"
    if shot_error is not None:
        metrics["energy_shot_error"] = shot_error
        line = f"Energy {energy:.4f} ± {shot_error:.4f}{suffix} from fresh shots, exact {ground:.4f}"
    if ground:
        metrics["energy_relative_error"] = error / abs(ground)
        line += f" ({error / abs(ground):.2g} relative)"
    findings = [line]
    for level, (found, true) in enumerate(zip(energies[1:], exact[1:], strict=False), start=1):
        metrics |= {
            f"excited/{level}/energy": float(found),
            f"excited/{level}/energy_exact": float(true),
            f"excited/{level}/energy_error": abs(float(found - true)),
            f"excited/{level}/gap": float(found - energy),
            f"excited/{level}/gap_exact": float(true - ground),
        }
        findings.append(f"Excited state {level}: {found - energy:.6f}{suffix} up, exact {true - ground:.6f}")

    noise = _SIGNIFICANT * (shot_error or 0)
    allowed = math.inf if target is None else target * (abs(ground) if relative else 1)
    is_unphysical = ground - energy > noise + _ROUNDING * max(1, abs(ground))
    if is_unphysical:
        findings.append("The energy lies below the exact one, so the state is outside the physical sector.")
    elif error > allowed + noise:
        goal = f"a relative error of {target:g}" if relative else f"an error of {target:g}{suffix}"
        verb, cause = ("ended", f": {limit}") if limit else ("stalled", "")
        findings.append(f"The run {verb} above its target, {goal}{cause}.")
    elif not in_ground_state:
        cause = f": {limit}" if limit else ""
        findings.append(f"The energy is within the target, but the ground state has not been found{cause}.")
    if target is not None:
        metrics["target_reached"] = float(in_ground_state and not is_unphysical and error <= allowed + noise)
    return EnergySummary(metrics, findings)


def in_level(energies: np.ndarray, level: float) -> np.ndarray:
    """Which of the exact `energies` (N,) differ from `level` only by rounding."""
    return abs(energies - level) <= _ROUNDING * max(1, abs(level))


def half_gap(energies: np.ndarray) -> float:
    """Half the way from the first of ascending exact `energies` to the next level, or ∞ if there is none.

    A state whose error is smaller has most of its weight in the lowest level.
    """
    higher = energies[~in_level(energies, energies[0])]
    return float(higher[0] - energies[0]) / 2 if len(higher) else math.inf
