import numpy as np
import pytest
import torch
from scipy.stats import ks_2samp, poisson

from qtorch.metrics import BinaryScores
from qtorch.metrics.separation import Counts, expected_counts, kolmogorov_smirnov


def test_the_ks_test_agrees_with_scipy():
    rng = np.random.default_rng(0)
    first, second = rng.normal(size=300).round(1), rng.normal(0.15, size=600).round(1)
    found = kolmogorov_smirnov(first, np.full(300, 7.0), second, np.ones(600))
    exact = ks_2samp(first, second, method="exact")
    assert found.distance == pytest.approx(exact.statistic)
    assert found.p_value == pytest.approx(exact.pvalue, rel=0.05)


@pytest.mark.parametrize("sizes", [(1, 1), (1, 5), (2, 4), (3, 20)])
def test_a_handful_of_events_is_no_proof_of_a_difference(sizes):
    first, second = np.arange(sizes[0]), 100 + np.arange(sizes[1])
    found = kolmogorov_smirnov(first, np.ones(sizes[0]), second, np.ones(sizes[1]))
    assert found.p_value > 0.65 * ks_2samp(first, second, method="exact").pvalue


def test_weights_raise_no_false_alarms():
    rng = np.random.default_rng(0)
    samples = [(rng.normal(size=800), rng.exponential(size=800) - 0.2) for _ in range(400)]
    p_values = [
        kolmogorov_smirnov(*one, *other).p_value
        for one, other in zip(samples[::2], samples[1::2], strict=True)
    ]
    assert 0.04 < np.mean(np.array(p_values) < 0.1) < 0.16


def test_the_significance_is_that_of_the_poisson_likelihood_ratio():
    z, _ = Counts(*np.array([[12.0, 12], [5, 5], [1, 1], [0.1, 3]])).significance()
    assert z[0] == pytest.approx(np.sqrt(2 * (poisson.logpmf(17, 17) - poisson.logpmf(17, 5))))
    assert np.isnan(z[1])  # That background rests on about eight events.


def test_counts_are_scaled_to_the_yields():
    scores, labels = torch.tensor([0.2, 0.5, 0.8, 0.4, 0.9]), torch.tensor([0, 0, 0, 1, 1])
    result = BinaryScores(scores, labels, torch.tensor([3.0, -1, 2, 1, 3]))
    counts = expected_counts(result, np.array([400.0, 8]), np.array([0, 0.3, 0.5]))
    np.testing.assert_allclose(counts[:2], [[8, 8, 6], [400, 100, 200]])


def test_a_rate_outside_its_range_is_clipped_and_flagged():
    result = BinaryScores(
        torch.tensor([0.9, 0.1, 0.3, 0.2]), torch.tensor([1, 1, 0, 0]), torch.tensor([3.0, -1, 1, 1])
    )
    assert result.auc() == 1.5
    summary = result.summary()
    assert [summary[name] for name in ("auc", "auc_clipped", "efficiency_clipped", "purity")] == [1, 1, 1, 1]
    assert "purity_clipped" not in summary
