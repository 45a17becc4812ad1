"""A model as a b-jet charge tagger, beside the two classical taggers."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from qtorch.data import Examples, JetData
from qtorch.metrics import BinaryScores, ClassScores
from qtorch.metrics.tagging import best_cut, tag, tagging_summary
from qtorch.models import Classifier
from qtorch.report.tagging import tagging_sections
from qtorch.tasks.classification import ClassificationTask
from qtorch.tasks.task import Outcome

_MUON_PT = 5000.0  # MeV. Softer muons often come from charm, with the opposite sign.
_PREFIXES = {"Model": "test/", "Jet charge": "baseline/jet_charge_", "Muon tagger": "baseline/muon_"}


class TaggingTask(ClassificationTask):
    """Classification of b and anti-b jets, judged also by tagging power."""

    data_type = JetData
    headline: ClassVar[Mapping[str, str]] = {
        **ClassificationTask.headline,
        "test/tagging_power": "Tagging power",
    }

    def baselines(self, data: JetData, signal: BinaryScores) -> dict[str, BinaryScores]:
        baselines = super().baselines(data, signal)
        if _has_charge(data):
            baselines["Jet charge"] = BinaryScores(_charge_scores(data.test), signal.labels, signal.weights)
        return baselines

    def study(self, model: Classifier, data: JetData, result: ClassScores) -> Outcome:
        """Tag the test jets, with cuts chosen on validation jets. A tagger needs its columns to count."""
        if result.classes != 2 or model.chosen is None:
            return Outcome({})
        validation, spectators = model.chosen.scores.against_rest(1), data.test.spectators
        test = result.against_rest(1)
        cut = best_cut(validation.scores, validation.labels, validation.weights)
        taggers = {"Model": tag(test.scores, cut)}
        if _has_charge(data):
            charge_cut = best_cut(_charge_scores(data.validation), *data.one_batch(data.validation)[1:])
            taggers["Jet charge"] = tag(_charge_scores(data.test), charge_cut)
        if {"muon_charge", "muon_pt"} <= spectators.keys():
            tags = np.sign(spectators["muon_charge"]) * (spectators["muon_pt"] > _MUON_PT)
            taggers["Muon tagger"] = torch.tensor(tags).long()
        metrics = {"test/tagging_cut": cut} | {
            f"{_PREFIXES[name]}tagging_{key}": value
            for name, tags in taggers.items()
            for key, value in tagging_summary(tags, test.labels, test.weights).items()
        }
        return Outcome(
            metrics, sections=lambda: tagging_sections(taggers, result.labels, result.weights, spectators)
        )

    def summary(self, metrics: Mapping[str, float], generated: bool) -> list[str]:
        powers = [name for name in metrics if name.endswith("tagging_power")]
        lines = [f"  {name}: {metrics[name]:.4f} ± {metrics[f'{name}_error']:.4f}" for name in powers]
        return [*super().summary(metrics, generated), *lines]


def _has_charge(data: JetData) -> bool:
    return "charge" in data.test.spectators and "charge" in data.validation.spectators


def _charge_scores(jets: Examples) -> Tensor:
    """The jet charge, which is positive for anti-b, moved from [−1, 1] to [0, 1]."""
    return (1 + torch.tensor(jets.spectators["charge"]).clamp(-1, 1)) / 2
