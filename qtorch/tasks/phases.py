"""The task of telling a many-body system's phases apart: classification, with a picture of the diagram."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np
import pandas as pd

from qtorch.data.agassi import AgassiData
from qtorch.data.annni import ANNNIData
from qtorch.data.phases import PhaseData
from qtorch.models import Classifier
from qtorch.report.phases import cut_sections, diagram_sections
from qtorch.tasks.classification import ClassificationTask
from qtorch.tasks.task import PREDICTIONS, Outcome
from qtorch.training.fit import Fit

_CUTS = "cuts.csv"


class PhaseTask(ClassificationTask):
    """Classification of the points of a phase diagram."""

    title = "Phases"
    data_type: ClassVar[type] = PhaseData

    def class_names(self, data: PhaseData) -> list[str]:
        """The phases, in place of their numbers."""
        names = dict(enumerate(data.phase_names))
        return [names.get(label, str(label)) for label in data.classes]  # type: ignore[arg-type]

    def has_features(self, data: PhaseData) -> bool:
        return False


class ANNNITask(PhaseTask):
    """Draws the ANNNI chain's diagram, and judges the model away from the axes that it was trained on."""

    data_type = ANNNIData
    headline: ClassVar[Mapping[str, str]] = {**PhaseTask.headline, "test/accuracy_off_axes": "Off the axes"}
    output_columns = (*PhaseTask.output_columns, "vqe_*")

    def is_tested_as_trained(self, data: ANNNIData) -> bool:
        return False

    def test(self, model: Classifier, data: ANNNIData, fit: Fit) -> Outcome:  # type: ignore[override]
        return _with_diagram(super().test(model, data, fit), data)


class AgassiTask(PhaseTask):
    """Follows the model's probabilities along lines through the Agassi model's phase boundaries."""

    data_type = AgassiData
    tables = (*PhaseTask.tables, _CUTS)

    def test(self, model: Classifier, data: AgassiData, fit: Fit) -> Outcome:  # type: ignore[override]
        return _with_cuts(super().test(model, data, fit), model, data)


def _with_diagram(outcome: Outcome, data: ANNNIData) -> Outcome:
    table = outcome.tables[PREDICTIONS].assign(
        **{f"vqe_{name}": values for name, values in data.vqe_quality.items()}
    )
    metrics, findings = dict(outcome.metrics), []
    if len(inside := table[(table.kappa > 0) & (table.h > 0)]):
        accuracy = metrics["test/accuracy_off_axes"] = float((inside.label == inside.prediction).mean())
        findings.append(f"Accuracy off the two training axes: {accuracy:.5f}")
    if data.vqe_quality:
        error, fidelity = table.vqe_relative_error, table.vqe_fidelity
        metrics |= {
            "vqe/relative_error_mean": float(error.mean()),
            "vqe/relative_error_max": float(error.max()),
            "vqe/energy_error_max": float(table.vqe_energy_error.max()),
            "vqe/fidelity_mean": float(fidelity.mean()),
            "vqe/fidelity_min": float(fidelity.min()),
        }
        findings.append(
            f"VQE against exact diagonalisation: relative energy error {error.mean():.1e} on average and "
            f"{error.max():.1e} at worst; fidelity {fidelity.mean():.4f} and {fidelity.min():.4f}"
        )
    return Outcome(
        metrics,
        {**outcome.tables, PREDICTIONS: table},
        lambda: [*diagram_sections(table, data.training.identifiers), *outcome.sections()],
        [*outcome.findings, *findings],
    )


def _with_cuts(outcome: Outcome, model: Classifier, data: AgassiData) -> Outcome:
    cuts = data.cuts()
    probabilities = np.asarray(model.probabilities(cuts))
    columns = pd.DataFrame(probabilities, columns=[f"probability_{label}" for label in data.classes])
    table = cuts.identifiers.assign(label=cuts.labels).join(columns)
    return outcome._replace(
        tables={**outcome.tables, _CUTS: table}, sections=lambda: [*cut_sections(table), *outcome.sections()]
    )
