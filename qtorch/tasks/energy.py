"""What the tasks share whose models solve for a system's energy."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, NoReturn

import numpy as np

from qtorch.physics.system import System
from qtorch.report.compare import Additions
from qtorch.report.compare_groups import Group
from qtorch.report.compare_plots import energy_error_figure
from qtorch.report.page import Section
from qtorch.tasks.task import Task


class EnergyTask(Task):
    """A task whose metrics include `energy`, `energy_exact` and `energy_error`, in the system's unit."""

    data_type = System
    headline: ClassVar[Mapping[str, str]] = {
        "energy": "Energy",
        "energy_exact": "Exact",
        "energy_error": "|Error|",
    }
    digits: ClassVar[Mapping[str, int]] = {"energy": 9, "energy_exact": 9, "energy_error": 2}
    path_settings = (*Task.path_settings, "model_space")
    objective = "energy"  # A solver has no test set, and a lower energy is a better state.

    def summary(self, metrics: Mapping[str, float], generated: bool) -> list[str]:
        return []  # The findings give the energies, with their unit.

    def predict(self, model: Any, data: Any, source: Path) -> NoReturn:
        raise ValueError("This run solved a system, so it has no input to score. See its report.")

    @staticmethod
    def compare(groups: Sequence[Group], swept: Sequence[str]) -> Additions:
        if not (solved := [group for group in groups if np.isfinite(group.metric("energy_error").mean)]):
            return Additions({}, [])
        notes = []
        if len({f"{group.metric('energy_exact').mean:.6g}" for group in solved}) > 1:
            notes.append("The rows solve different systems. Each energy is in its own system's unit.")
        caption = "The distance from the exact ground-state energy. Each point is one seed."
        section = Section("Errors in the energy", caption, energy_error_figure(solved))
        return Additions({"energy_error": section}, notes)
