"""The task of finding events that are unlike a background."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import torch

from qtorch.data import ClassificationData
from qtorch.metrics import BinaryScores
from qtorch.metrics.anomalies import (
    cut_keeping,
    improvement,
    ranked,
    resampled_efficiency,
    resampled_improvement,
)
from qtorch.metrics.bootstrap import standard_error
from qtorch.metrics.rates import bounded, clipping_warnings
from qtorch.models import Detector
from qtorch.models.forest import forest_scores
from qtorch.nn.whitening import CloudRow
from qtorch.report.analysis import spectator_section
from qtorch.report.anomalies import improvement_section, score_section
from qtorch.report.circuit import circuit_sections
from qtorch.report.compare_plots import EFFICIENCIES, false_positive_rates
from qtorch.report.numbers import with_error
from qtorch.report.page import Section
from qtorch.report.plots import class_name, learning_curves, roc_curves
from qtorch.tasks.analysis import merged
from qtorch.tasks.examples import ExamplesTask, each_split, new_examples, results_table, with_all_tested
from qtorch.tasks.scoring import FOREST, ROC, ScoringTask, column_of_numbers, shown
from qtorch.tasks.task import PREDICTIONS, Outcome
from qtorch.training.fit import Fit

log = logging.getLogger(__name__)

_KEPT_SHARE = 0.01
_BASELINE_PARTICLES = 4
_IMPROVEMENT = "test/significance_improvement"
_FOREST = "baseline/isolation_forest"


class AnomalyTask(ExamplesTask, ScoringTask):
    """Trains a `Detector` on the background alone. Any signal serves only to test it, beside a forest."""

    title = "Anomaly detection"
    model_type = Detector
    purpose = "anomalies"
    pairing = "An anomaly detector takes data=table or data=particles."
    headline: ClassVar[Mapping[str, str]] = {
        "test/auc": "AUC",
        _IMPROVEMENT: "Largest significance improvement",
        "test/background_efficiency": "Background above the 1% cut",
    }
    tables = (ROC,)

    def describe(self, data: ClassificationData) -> list[str]:
        background, *signals = map(str, data.classes)
        tested = (
            f"Only the test has class {', '.join(signals)}" if signals else "There is no signal to test on"
        )
        return [
            *super().describe(data),
            f"Training and validation have only the background, class {background}. {tested}",
        ]

    def test(self, model: Any, data: Any, fit: Fit) -> Outcome:
        splits, data = each_split(model, data), with_all_tested(data)
        examples, classes = data.test, data.class_indices(data.test)
        scores, is_signal = model.to(fit.device).scores(examples).numpy(), classes > 0
        weights = np.ones(len(examples)) if examples.weights is None else examples.weights
        cuts, forest = np.zeros((2, len(examples)))
        for member, split, tested in splits:
            cuts[tested] = _cut(member, split)
            if is_signal.any():
                forest[tested] = forest_scores(split, _particles(member))
        model.cpu()
        passes, names = scores > cuts, _class_names(data)

        def of_scores() -> list[Section]:
            samples = {name: (scores[classes == n], weights[classes == n]) for n, name in enumerate(names)}
            learning = (
                "The loss is the background's mean score, in which a robust fit gives the tails less weight. "
                "Training values are means since the previous validation."
            )
            curves = [Section("Learning curves", learning, learning_curves(fit.epochs))] if fit.epochs else []
            return [*curves, score_section(samples, np.unique(cuts).tolist())]

        def of_the_rest() -> list[Section]:
            result, sides = ranked(scores, is_signal, examples.weights), ["Background", "Signal"]
            spectators = (
                spectator_section(name, values, result, passes, "the 1% cut", sides[: len(names)])
                for name, values in examples.spectators.items()
                if name in getattr(data, "spectators", ())
            )
            return [*filter(None, spectators), *circuit_sections(model)]

        metrics = {
            "test/mean_score": float(np.average(scores, weights=weights * ~is_signal)),
            "val/cut": float(np.median(cuts)),
        }
        table = results_table(examples, {"is_signal": is_signal.astype(int), "score": scores})
        parts = [Outcome(metrics | _at_cut(passes, is_signal, weights), {PREDICTIONS: table}, of_scores)]
        if is_signal.any():
            parts.append(
                _against_signal(*(ranked(each, is_signal, examples.weights) for each in (scores, forest)))
            )
        for number, label in enumerate(data.classes[1:], 1) if len(names) > 2 else ():
            rows = np.isin(classes, [0, number])
            parts.append(
                Outcome(
                    bounded({f"test/auc_{label}": ranked(scores[rows], is_signal[rows], weights[rows]).auc()})
                )
            )
        outcome = merged(*parts, Outcome({}, sections=of_the_rest))
        return outcome._replace(findings=[*clipping_warnings(outcome.metrics), *outcome.findings])

    def summary(self, metrics: Mapping[str, float], generated: bool) -> list[str]:
        origin = " (trained or tested on GENERATED data)" if generated else ""
        sides = [side for side in ("background", "signal") if f"test/{side}_efficiency" in metrics]
        kept = " and ".join(f"{shown(metrics, f'test/{side}_efficiency')} of the {side}" for side in sides)
        cut = f"In the test, score > {metrics['val/cut']:.5g} keeps {kept}"
        if "test/auc" not in metrics:
            return [cut + origin]
        best = (
            f", largest significance improvement {shown(metrics, _IMPROVEMENT)}"
            if _IMPROVEMENT in metrics
            else ""
        )
        return [
            f"Test AUC {shown(metrics, 'test/auc')}{best}{origin}",
            f"  {_FOREST}_auc: {shown(metrics, f'{_FOREST}_auc')}",
            cut,
        ]

    def predict(self, model: Any, data: ClassificationData, source: Path) -> pd.DataFrame:
        examples = new_examples(data, source)
        log.info("A higher score is more anomalous. 1% of the background lies above val/cut in metrics.json.")
        return results_table(
            examples, {"score": (model.scores(examples) if len(examples) else torch.empty(0)).numpy()}
        )

    def compared_results(self, predictions: pd.DataFrame) -> np.ndarray | None:
        return None if (result := _saved_result(predictions)) is None else false_positive_rates(result)

    def resampled_metrics(
        self, predictions: pd.DataFrame, metrics: Mapping[str, float]
    ) -> dict[str, np.ndarray]:
        scores, is_signal, weights = _saved_columns(predictions)
        replicas = {}
        if "fold" not in predictions:  # Each fold has a cut of its own.
            _, kept = resampled_efficiency(scores > metrics["val/cut"], weights * ~is_signal)
            replicas["test/background_efficiency"] = kept
        if (result := _saved_result(predictions)) is not None:
            replicas["test/auc"] = result.resampled_auc()
            if (improvements := resampled_improvement(result)) is not None:
                replicas[_IMPROVEMENT] = improvements
        return replicas


def _cut(model: Detector, data: ClassificationData) -> float:
    """The score that 1% of the validation background exceeds."""
    if (chosen := model.chosen) is not None:
        return cut_keeping(_KEPT_SHARE, chosen.scores.numpy(), chosen.weights.numpy())
    return cut_keeping(
        _KEPT_SHARE, model.scores(data.validation).numpy(), data.one_batch(data.validation)[2].numpy()
    )


def _particles(model: Detector) -> int:
    """The forest sees as much of a cloud as the model does."""
    return next((each.count for each in model.modules() if isinstance(each, CloudRow)), _BASELINE_PARTICLES)


def _class_names(data: ClassificationData) -> list[str]:
    if data.classes in ([0], [0, 1]):
        return ["Background", "Signal"][: len(data.classes)]
    return [class_name(str(label)) for label in data.classes]


def _at_cut(passes: np.ndarray, is_signal: np.ndarray, weights: np.ndarray) -> dict[str, float]:
    """The efficiencies of the cut, and its significance improvement if enough background passes to say."""
    metrics: dict[str, float] = {}
    for side, rows in {"background": ~is_signal, "signal": is_signal}.items():
        if rows.any():
            name, (efficiency, replicas) = (
                f"test/{side}_efficiency",
                resampled_efficiency(passes, weights * rows),
            )
            metrics |= bounded({name: efficiency}) | {f"{name}_error": standard_error(replicas)}
    if is_signal.any():
        result = BinaryScores(*(torch.tensor(each) for each in (passes * 1.0, is_signal * 1, weights)))
        metrics |= _best(f"{_IMPROVEMENT}_at_cut", result, np.array([0.5]))
    return metrics


def _best(name: str, result: BinaryScores, cuts: np.ndarray | None = None) -> dict[str, float]:
    """The largest significance improvement among the `cuts`, with its error, if any is known."""
    *_, values, errors = improvement(result, cuts)
    return {name: values.max(), f"{name}_error": errors[values.argmax()]} if len(values) else {}


def _against_signal(result: BinaryScores, forest: BinaryScores) -> Outcome:
    """The AUC and the significance improvement of the model and of the forest."""
    curves, replicas = {"Model": result, FOREST: forest}, result.resampled_auc()
    lead = result.auc() - forest.auc(), standard_error(replicas - forest.resampled_auc())
    metrics = {
        **bounded({"test/auc": result.auc(), f"{_FOREST}_auc": forest.auc()}),
        "test/auc_error": standard_error(replicas),
        **dict(zip(("test/auc_minus_forest", "test/auc_minus_forest_error"), lead, strict=True)),
        **_best(_IMPROVEMENT, result),
        **_best(f"{_FOREST}_significance_improvement", forest),
    }
    rates = {name: false_positive_rates(each) for name, each in curves.items()}
    return Outcome(
        metrics,
        {ROC: pd.DataFrame({"efficiency": EFFICIENCIES, **rates})},
        lambda: [Section("ROC curve", "Test set.", roc_curves(curves)), improvement_section(curves)],
        [f"AUC minus that of the isolation forest, on the same events: {with_error(*lead)}"],
    )


def _saved_columns(predictions: pd.DataFrame) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The scores, the truth and the weights, each (N,), in a predictions.csv that was read as text."""
    if missing := {"is_signal", "score"} - set(predictions.columns):
        raise ValueError(f"it has no column {min(missing)!r}.")
    scores = column_of_numbers(predictions, "score")
    weights = column_of_numbers(predictions, "weight") if "weight" in predictions else np.ones(len(scores))
    return scores, column_of_numbers(predictions, "is_signal") > 0, weights


def _saved_result(predictions: pd.DataFrame) -> BinaryScores | None:
    """The same as ranks. None if there is no signal."""
    scores, is_signal, weights = _saved_columns(predictions)
    return ranked(scores, is_signal, weights) if is_signal.any() else None
