"""The checks of a trained classifier that an analysis needs, over one model or the folds' several."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from qtorch.data import ClassificationData, Examples
from qtorch.metrics import BinaryScores, ClassScores
from qtorch.metrics.bootstrap import standard_error
from qtorch.metrics.separation import expected_counts, most_significant_cut
from qtorch.models import Classifier
from qtorch.report.analysis import importance_section, significance_section, spectator_section
from qtorch.report.numbers import with_error
from qtorch.report.page import Section
from qtorch.tasks.task import Outcome

IMPORTANCE = "importance.csv"

_ALARMING_P = 0.01
_MOST_SHUFFLED_FEATURES = 100
_LEAST_SHUFFLED_ROWS = 256


class Fold(NamedTuple):
    """A trained model and its examples. A run without cross-validation has one."""

    model: Classifier
    tested: np.ndarray
    """The positions of its test rows among all the tested ones"""
    training: Examples
    """A sample of those that it was trained on"""
    validation: Examples


def class_scores(data: ClassificationData, examples: Examples, probabilities: Tensor) -> ClassScores:
    """The `probabilities` (N, classes) of labelled `examples`, with their physical weights."""
    weights = None if examples.weights is None else torch.tensor(examples.weights)
    return ClassScores(probabilities, torch.tensor(data.class_indices(examples)), weights)


def joined(parts: Sequence[ClassScores]) -> ClassScores:
    """The scores of several sets of examples, one after another."""
    weights = [part.weights for part in parts if part.weights is not None]
    return ClassScores(
        torch.cat([part.probabilities for part in parts]),
        torch.cat([part.labels for part in parts]),
        torch.cat(weights) if weights else None,
    )


def merged(*outcomes: Outcome) -> Outcome:
    """All the `outcomes` as one, in order."""
    return Outcome(
        {name: value for each in outcomes for name, value in each.metrics.items()},
        {name: table for each in outcomes for name, table in each.tables.items()},
        lambda: [section for each in outcomes for section in each.sections()],
        [line for each in outcomes for line in each.findings],
    )


def overtraining(training: ClassScores, test: ClassScores, classes: Sequence[str]) -> Outcome:
    """A Kolmogorov–Smirnov test of each class's scores in training against those in the test."""
    p_values = dict(zip(classes, test.agreement(training), strict=True))
    metrics = {f"overtraining/ks_p_{name}": p for name, p in p_values.items()}
    worst = min(p_values, key=p_values.__getitem__)
    if p_values[worst] * len(classes) >= _ALARMING_P:
        return Outcome(metrics)
    finding = f"The model may be overtrained: class {worst} scores differently in training and in the test"
    return Outcome(metrics, findings=[f"{finding} (KS p = {p_values[worst]:.1g})"])


def selection(data: ClassificationData, folds: Sequence[Fold], result: BinaryScores) -> Outcome:
    """The significance of a cut on the score, and what it does to the spectators.

    Each fold's cut is chosen on its own validation set.
    """
    yields, classes = np.array(data.yields, float), list(map(str, data.classes))
    cuts, passes = [], torch.zeros(len(result.scores))
    for fold in folds:
        assert fold.model.chosen is not None
        cuts.append(most_significant_cut(fold.model.chosen.scores.against_rest(1), yields))
        passes[fold.tested] = (result.scores[fold.tested] > cuts[-1]).float()
    counts = expected_counts(BinaryScores(passes, result.labels, result.weights), yields, np.array([0.5]))
    z, error = (float(each[0]) for each in counts.significance())
    words = (
        f"score > {cuts[0]:.4g}"
        if min(cuts) == max(cuts)
        else f"the folds' cuts, {min(cuts):.4g} to {max(cuts):.4g}"
    )

    metrics, finding = {"test/significance_cut": float(np.median(cuts))}, "too few test events pass to say"
    if np.isfinite(z):
        s, b = float(counts.signal[0]), float(counts.background[0])
        metrics |= {"test/significance": z, "test/significance_error": error}
        metrics |= {"test/expected_signal": s, "test/expected_background": b}
        finding = f"{with_error(z, error)}, from s = {_count(s)} and b = {_count(b)}"

    def sections() -> list[Section]:
        spectators = [
            spectator_section(name, data.test.spectators[name], result, passes.bool().numpy(), words, classes)
            for name in getattr(data, "spectators", ())
            if name in data.test.spectators
        ]
        return [significance_section(result, yields, cuts, classes), *filter(None, spectators)]

    # Without weights, the counts are only those of the files.
    findings = [] if result.weights is None else [f"Expected significance with {words}: {finding}"]
    return Outcome(metrics, sections=sections, findings=findings)


def importance(data: ClassificationData, folds: Sequence[Fold], budget: int) -> Outcome:
    """The drop in AUC when each feature is shuffled. Each model scores about `budget` rows for it.

    It uses validation rows, so that choosing features by it leaves the test set untouched.
    """
    names = data.feature_names
    if not 1 < len(names) <= _MOST_SHUFFLED_FEATURES:
        return Outcome({})
    rows, random = max(_LEAST_SHUFFLED_ROWS, budget // (len(names) + 1)), np.random.default_rng(0)
    samples = [class_sample(data, fold.validation, rows) for fold in folds]

    def scores(shuffled: int | None) -> ClassScores:
        parts = []
        for fold, sample in zip(folds, samples, strict=True):
            inputs = np.array(sample.inputs)
            if shuffled is not None:
                inputs[:, shuffled] = random.permutation(inputs[:, shuffled])
            parts.append(class_scores(data, sample, fold.model.probabilities(Examples(inputs))))
        return joined(parts)

    if not (whole := scores(None)).has_every_class():
        return Outcome({})
    auc, replicas, drops = whole.auc(), whole.resampled_auc(), []
    for result in map(scores, range(len(names))):
        drops.append((auc - result.auc(), standard_error(replicas - result.resampled_auc())))
    table = pd.DataFrame(drops, pd.Index(names, name="feature"), ["auc_drop", "error"]).reset_index()
    table = table.sort_values("auc_drop", ascending=False, kind="stable")
    return Outcome({}, {IMPORTANCE: table}, lambda: [importance_section(table, len(whole.labels))])


def class_sample(data: ClassificationData, examples: Examples, rows: int) -> Examples:
    """About `rows` of the `examples`, shared equally between the classes, so that a rare one is all there."""
    labels, random = data.class_indices(examples), np.random.default_rng(0)
    share = max(1, rows // len(data.classes))
    members = [np.flatnonzero(labels == index) for index in range(len(data.classes))]
    drawn = [random.choice(each, min(share, len(each)), replace=False) for each in members]
    return examples.take(np.sort(np.concatenate(drawn)))


def _count(events: float) -> str:
    return f"{events:,.0f}" if events >= 100 else f"{events:.3g}"
