import numpy as np
import pytest
from sklearn.metrics import roc_auc_score, roc_curve

from qtorch.metrics.anomalies import cut_keeping, improvement, ranked

RANDOM = np.random.default_rng(0)
IS_SIGNAL = np.arange(3000) % 3 == 0


def test_large_scores_keep_their_order():
    scores, weights = 1000 + RANDOM.normal(IS_SIGNAL).round(1), RANDOM.random(3000)
    for each in (None, weights):
        assert ranked(scores, IS_SIGNAL, each).auc() == pytest.approx(
            roc_auc_score(IS_SIGNAL, scores, sample_weight=each)
        )


def test_the_improvement_follows_the_roc_curve_while_enough_background_passes():
    scores = RANDOM.normal(2.0 * IS_SIGNAL)
    background, signal, _ = roc_curve(IS_SIGNAL, scores, drop_intermediate=False)
    known = background > 9.5 / 2000
    found = improvement(ranked(scores, IS_SIGNAL, None)).value
    np.testing.assert_allclose(found[::-1], signal[known] / np.sqrt(background[known]))


def test_the_error_is_the_spread_of_repeated_samples():
    results = [ranked(RANDOM.random(3000) < 0.1 + 0.5 * IS_SIGNAL, IS_SIGNAL, None) for _ in range(200)]
    *_, values, errors = np.concatenate([improvement(each, np.array([0.5])) for each in results], axis=1)
    assert errors.mean() == pytest.approx(values.std(), rel=0.15)


def test_the_cut_counts_by_weight():
    assert cut_keeping(0.1, np.arange(4.0), np.array([1, 90, 5, 4])) == 1
