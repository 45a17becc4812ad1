"""The task of sorting jets, images or the rows of a table into classes."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, TypeAlias

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from qtorch.data import ClassificationData, Examples
from qtorch.data.familiar import is_unseen
from qtorch.metrics import BinaryScores, ClassScores
from qtorch.metrics.bootstrap import standard_error
from qtorch.metrics.rates import CLIPPED, bounded, clipping_warnings
from qtorch.models import Classifier
from qtorch.models.folds import CrossValidated
from qtorch.models.network import is_cheap
from qtorch.models.trees import boosted_tree_scores
from qtorch.report.circuit import circuit_sections
from qtorch.report.classification import classification_sections
from qtorch.report.compare_plots import EFFICIENCIES, false_positive_rates
from qtorch.report.numbers import with_error
from qtorch.tasks import analysis
from qtorch.tasks.analysis import Fold, class_scores
from qtorch.tasks.examples import (
    ExamplesTask,
    each_split,
    members,
    new_examples,
    results_table,
    with_all_tested,
)
from qtorch.tasks.exporting import examples_export
from qtorch.tasks.scoring import ROC, TREES, ScoringTask, log_against_labels
from qtorch.tasks.task import PREDICTIONS, Export, Outcome
from qtorch.training.fit import Fit

log = logging.getLogger(__name__)

Model: TypeAlias = Classifier | CrossValidated

_EFFICIENCIES = (50, 80)  # Per cent of the signal, at which the background rejection is given.
_MOST_CHECKED_ROWS = 20_000
_SHUFFLED_ROWS_PER_STEP = 10  # With batches of 128, the importance then adds a few per cent to training.


class ClassificationTask(ExamplesTask, ScoringTask):
    """Trains a `Classifier` on a `ClassificationData`, or one for each fold, and sets it beside trees.

    `roc.csv` holds the false positive rates of the model and the baselines at fixed efficiencies.

    The overtraining test is an unbinned Kolmogorov–Smirnov test of each class's scores in the test set
    against those in up to 20,000 training rows. With weights, its p-value (`overtraining/ks_p_CLASS`) takes
    (Σw)² / Σw² as the size. With folds, a row is on both sides for different models, which makes the test
    conservative.

    The significance needs two classes, and 10 effective background events above the cut. The cut maximises Z
    less its error on the validation rows. The metrics are `test/significance`, `test/expected_signal`,
    `test/expected_background` and `test/significance_cut`, which with folds is their median. Without weights,
    each row counts as one expected event.

    `importance.csv` covers 2 to 100 features, and uses 256 validation rows, or more in a longer run.

    `predict` warns of a feature whose median size is over five times larger or smaller than in every class of
    training, or outside the whole range of training. A run remembers fingerprints of up to 131,072 training
    rows. If it had more, only a random share of a new file is known to be unseen and enters its AUC.
    """

    title = "Classification"
    model_type = Classifier
    purpose = "classification"
    tables: ClassVar[tuple[str, ...]] = (ROC, analysis.IMPORTANCE)

    def test(self, model: Model, data: Any, fit: Fit) -> Outcome:
        splits, data = each_split(model, data), with_all_tested(data)
        result = class_scores(data, data.test, model.to(fit.device).probabilities(data.test))
        folds, baselines = self._gather(splits, result)
        classes, training, checks = list(map(str, data.classes)), None, []
        if is_cheap(model) and self.is_tested_as_trained(data):
            parts = [(fold.training, fold.model.probabilities(fold.training)) for fold in folds]
            training = analysis.joined([class_scores(data, *part) for part in parts])
            if training.has_every_class():
                checks.append(analysis.overtraining(training, result, classes))
        if is_cheap(model) and self.has_features(data):
            steps = int(fit.epochs[-1]["step"]) if fit.epochs else 0
            checks.append(analysis.importance(data, folds, _SHUFFLED_ROWS_PER_STEP * steps))
        model.cpu()
        if result.classes == 2 and self.is_search(data) and folds[0].model.chosen is not None:
            checks.insert(0, analysis.selection(data, folds, result.against_rest(1)))
        outcome = analysis.merged(
            _headline(result, baselines),
            Outcome(
                {},
                {PREDICTIONS: _table(data, data.test, result.probabilities)},
                lambda: classification_sections(
                    fit.epochs, result, baselines, classes, training, data.score_meaning()
                ),
            ),
            *checks,
            self.study(data, folds, result),
            Outcome({}, sections=lambda: circuit_sections(model)),
        )
        return outcome._replace(findings=[*clipping_warnings(outcome.metrics), *outcome.findings])

    def baselines(self, data: Any) -> dict[str, Tensor]:
        """Simpler methods' scores (N,) for the test set of two classes, by name. Each fold calls it."""
        return {} if len(data.input_shape) > 1 else {TREES: boosted_tree_scores(data)}

    def study(self, data: Any, folds: Sequence[Fold], result: ClassScores) -> Outcome:
        """Further metrics, tables and figures. `result` scores `data.test`, which holds every fold's rows."""
        return Outcome({})

    def is_search(self, data: Any) -> bool:
        """Whether two classes are a signal and its background, so that a cut has a significance."""
        return self.has_features(data) or data.test.weights is not None

    def is_tested_as_trained(self, data: Any) -> bool:
        """Whether test and training examples are drawn alike, so that unlike scores mean overtraining."""
        return True

    def has_features(self, data: Any) -> bool:
        """Whether an input is a row of separate quantities, each with an importance of its own."""
        return len(data.input_shape) == 1

    def facts(self, data: ClassificationData) -> dict[str, Any]:
        return {"classes": data.classes}

    def predict(self, model: Model, data: ClassificationData, source: Path) -> pd.DataFrame:
        examples = new_examples(data, source)
        probabilities = model.probabilities(examples) if len(examples) else torch.empty(0, len(data.classes))
        log.info("%s", data.score_meaning())
        if examples.labels is not None and len(examples):
            _judge_new(data, examples, probabilities, isinstance(model, CrossValidated))
        if data.weighs_by_sample:  # The column would lack the sample's factor, which predictions.csv has.
            examples = replace(examples, weights=None)
        return _table(data, examples, probabilities)

    def export(self, model: Model, data: ClassificationData) -> Export:
        return examples_export(members(model), data, "probabilities", "classes", data.classes)

    def _gather(
        self, splits: Iterator[tuple[Classifier, Any, np.ndarray]], result: ClassScores
    ) -> tuple[list[Fold], dict[str, BinaryScores]]:
        """The folds and the baselines' scores. Only one fold's training set is in memory at a time."""
        folds, baselines = [], {}
        for model, split, tested in splits:
            rows = min(_MOST_CHECKED_ROWS * len(tested) // len(result.labels), 2 * len(tested))
            folds.append(
                Fold(model, tested, analysis.class_sample(split, split.training, rows), split.validation)
            )
            for name, scores in self.baselines(split).items() if result.classes == 2 else ():
                if name not in baselines:
                    empty = torch.empty(len(result.labels), dtype=torch.float64)
                    baselines[name] = BinaryScores(empty, result.labels, result.weights)
                baselines[name].scores[tested] = scores.double()
        return folds, baselines


def _headline(result: ClassScores, baselines: Mapping[str, BinaryScores]) -> Outcome:
    """The test's rates with their errors, and for two classes the baselines and the ROC curves."""
    replicas = result.resampled()
    own = result.summary() | {f"{name}_error": standard_error(each) for name, each in replicas.items()}
    metrics = {f"test/{name}": value for name, value in own.items()}
    if result.classes != 2:
        return Outcome(metrics)
    signal, findings = result.against_rest(1), []
    for share in _EFFICIENCIES:
        name = f"test/rejection_at_{share}"
        metrics[name] = signal.rejection(share / 100)
        if len(bounded({name: signal.false_positive_rate(share / 100)})) > 1:
            metrics[name + CLIPPED] = 1
    for name, scores in baselines.items():
        key = "trees" if name == TREES else name.lower().replace(" ", "_")
        metrics |= bounded({f"baseline/{key}_auc": scores.auc()})
    if (trees := baselines.get(TREES)) is not None and not {
        "test/auc" + CLIPPED,
        "baseline/trees_auc" + CLIPPED,
    } & set(metrics):
        lead = signal.auc() - trees.auc(), standard_error(replicas["auc"] - trees.resampled_auc())
        metrics |= dict(zip(("test/auc_minus_trees", "test/auc_minus_trees_error"), lead, strict=True))
        findings.append(f"AUC minus that of the trees, on the same events: {with_error(*lead)}")
    curves = {name: false_positive_rates(each) for name, each in {"Model": signal, **baselines}.items()}
    return Outcome(metrics, {ROC: pd.DataFrame({"efficiency": EFFICIENCIES, **curves})}, findings=findings)


def _judge_new(data: ClassificationData, examples: Examples, probabilities: Tensor, has_folds: bool) -> None:
    """Log how the scores agree with the input's own labels, leaving out the rows of training."""
    known = data.class_indices(examples) >= 0
    if others := (~known & pd.notna(examples.labels)).sum():
        log.warning("%d rows have a label other than the trained classes, %s.", others, data.classes)
    is_complete = pd.notna(examples.labels) & (examples.weights is None or np.isfinite(examples.weights))
    if not is_complete.all():
        log.warning("%d rows lack a label or a weight, and are scored but not judged.", (~is_complete).sum())
    known &= is_complete
    can_tell = has_folds or (data.trained_rows is not None and examples.fits_in_memory)
    if can_tell and not has_folds:
        assert data.trained_rows is not None
        known &= is_unseen(data.trained_rows, np.asarray(examples.inputs))
    result = class_scores(data, examples.take(np.flatnonzero(known)), probabilities[torch.from_numpy(known)])
    log_against_labels(result, int(is_complete.sum()), "rows", can_tell)


def _table(data: ClassificationData, examples: Examples, probabilities: Tensor) -> pd.DataFrame:
    names = ["score"] if len(data.classes) == 2 else [f"probability_{label}" for label in data.classes]
    scores = dict(zip(names, probabilities[:, -len(names) :].numpy().T, strict=True))
    return results_table(
        examples, {"prediction": np.array(data.classes)[probabilities.argmax(1).numpy()]} | scores
    )
