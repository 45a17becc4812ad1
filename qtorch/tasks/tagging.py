"""A model as a b-jet charge tagger, beside the two classical taggers."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from qtorch.data import Examples, JetData
from qtorch.metrics import ClassScores
from qtorch.metrics.tagging import best_cut, resampled_tagging, tag, tagging_summary
from qtorch.report.tagging import tagging_sections
from qtorch.tasks.analysis import Fold
from qtorch.tasks.classification import ClassificationTask
from qtorch.tasks.scoring import binary_scores, shown
from qtorch.tasks.task import Outcome

_MUON_PT = 5000.0  # MeV. Softer muons often come from charm, with the opposite sign.
_CUT = "test/tagging_cut"
_PREFIXES = {"Model": "test/", "Jet charge": "baseline/jet_charge_", "Muon tagger": "baseline/muon_"}


class TaggingTask(ClassificationTask):
    """Classification of b and anti-b jets, judged also by tagging power."""

    data_type = JetData
    headline: ClassVar[Mapping[str, str]] = {
        **ClassificationTask.headline,
        "test/tagging_power": "Tagging power",
    }

    def baselines(self, data: JetData) -> dict[str, Tensor]:
        charge = {"Jet charge": _charge_scores(data.test)} if _has_charge(data) else {}
        return super().baselines(data) | charge

    def is_search(self, data: JetData) -> bool:
        """Neither charge is a background, but a user's own spectators need the cut."""
        return bool(data.spectators) or data.test.weights is not None

    def study(self, data: JetData, folds: Sequence[Fold], result: ClassScores) -> Outcome:
        """Tag the test jets, with cuts chosen on validation jets. A tagger needs its columns to count."""
        if result.classes != 2 or folds[0].model.chosen is None:
            return Outcome({})
        test, spectators = result.against_rest(1), data.test.spectators
        cuts, charge_cuts = torch.zeros(2, len(test.scores), dtype=torch.float64)
        metrics = {}
        for number, fold in enumerate(folds):
            assert fold.model.chosen is not None
            validation = fold.model.chosen.scores.against_rest(1)
            cut = cuts[fold.tested] = best_cut(validation.scores, validation.labels, validation.weights)
            metrics[_CUT if len(folds) == 1 else f"{_CUT}_{number}"] = cut
            if _has_charge(data):
                labelled = data.one_batch(fold.validation)[1:]
                charge_cuts[fold.tested] = best_cut(_charge_scores(fold.validation), *labelled)
        taggers = {"Model": tag(test.scores, cuts)}
        if _has_charge(data):
            taggers["Jet charge"] = tag(_charge_scores(data.test), charge_cuts)
        if {"muon_charge", "muon_pt"} <= spectators.keys():
            tags = np.sign(spectators["muon_charge"]) * (spectators["muon_pt"] > _MUON_PT)
            taggers["Muon tagger"] = torch.tensor(tags).long()
        metrics |= {
            f"{_PREFIXES[name]}tagging_{key}": value
            for name, tags in taggers.items()
            for key, value in tagging_summary(tags, test.labels, test.weights).items()
        }
        return Outcome(
            metrics, sections=lambda: tagging_sections(taggers, result.labels, result.weights, spectators)
        )

    def summary(self, metrics: Mapping[str, float], generated: bool) -> list[str]:
        powers = [name for name in metrics if name.endswith("tagging_power")]
        return [
            *super().summary(metrics, generated),
            *(f"  {name}: {shown(metrics, name)}" for name in powers),
        ]

    def resampled_metrics(
        self, predictions: pd.DataFrame, metrics: Mapping[str, float]
    ) -> dict[str, np.ndarray]:
        found, result = super().resampled_metrics(predictions, metrics), binary_scores(predictions)
        names = predictions["fold"].map(f"{_CUT}_{{}}".format) if "fold" in predictions else pd.Series([_CUT])
        cuts = torch.tensor(names.map(metrics).fillna(metrics.get(_CUT, np.nan)).to_numpy(float))
        if result is None or cuts.isnan().any():
            return found
        replicas = resampled_tagging(tag(result.scores, cuts).numpy(), *result.arrays()[1:])
        return found | {f"test/tagging_{name}": each for name, each in replicas.items()}


def _has_charge(data: JetData) -> bool:
    return "charge" in data.test.spectators and "charge" in data.validation.spectators


def _charge_scores(jets: Examples) -> Tensor:
    """The jet charge, which is positive for anti-b, moved from [−1, 1] to [0, 1]."""
    return (1 + torch.tensor(jets.spectators["charge"]).clamp(-1, 1)) / 2
