import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score

from qtorch.metrics import BinaryScores
from qtorch.metrics.bootstrap import standard_error
from qtorch.metrics.tagging import resampled_tagging, tagging_summary


def experiment(rng, rows, weighted):
    """Two strongly correlated models' scores of the same events."""
    labels = rng.integers(2, size=rows)
    signal = labels - 0.5 + rng.normal(size=rows)
    weights = torch.tensor(rng.exponential(size=rows) - 0.1) if weighted else None
    return [
        BinaryScores(torch.tensor(each).sigmoid(), torch.tensor(labels), weights)
        for each in (signal, signal + 0.3 * rng.normal(size=rows))
    ]


@pytest.mark.parametrize(("rows", "weighted"), [(600, False), (3000, True)])
def test_errors_are_the_spread_between_independent_test_sets(rows, weighted):
    rng = np.random.default_rng(0)
    repeats = [[each.summary() for each in experiment(rng, rows, weighted)] for _ in range(400)]
    first, second = (each.resampled() for each in experiment(rng, rows, weighted))
    for name, replicas in first.items():
        spread = np.std([one[name] for one, _ in repeats])
        assert standard_error(replicas) == pytest.approx(spread, rel=0.2), name
    paired = np.std([one["auc"] - other["auc"] for one, other in repeats])
    assert standard_error(first["auc"] - second["auc"]) == pytest.approx(paired, rel=0.2)
    assert paired < standard_error(first["auc"]) / 2


def test_replicas_centre_on_the_auc_of_tied_scores():
    result = experiment(np.random.default_rng(1), 3000, False)[0]
    tied = BinaryScores(result.scores.round(decimals=1), result.labels)
    assert tied.resampled_auc().mean() == pytest.approx(roc_auc_score(tied.labels, tied.scores), abs=1e-3)


@pytest.mark.parametrize("rows", [40, 4000])
def test_a_perfect_score_is_about_as_uncertain_as_one_with_a_single_mistake(rows):
    labels = torch.arange(rows) % 2
    scores = 0.1 + 0.8 * labels.double()
    perfect = BinaryScores(scores, labels).resampled()
    flawed = BinaryScores(torch.cat([scores[:-1], scores[:1] / 2]), labels).resampled()
    assert standard_error(perfect["accuracy"]) == pytest.approx(standard_error(flawed["accuracy"]), rel=0.2)
    for name, replicas in perfect.items():
        assert 0.5 / rows < standard_error(replicas) < 4 / rows, name


def test_tagging_replicas_agree_with_the_formula():
    result = experiment(np.random.default_rng(2), 3000, True)[0]
    tags = (result.scores > 0.6).long() - (result.scores < 0.4).long()
    formula = tagging_summary(tags, result.labels, result.weights)
    for name, replicas in resampled_tagging(tags.numpy(), *result.arrays()[1:]).items():
        assert standard_error(replicas) == pytest.approx(formula[f"{name}_error"], rel=0.1)
