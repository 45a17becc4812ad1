import numpy as np
import pytest
from sklearn.metrics import r2_score, roc_auc_score, root_mean_squared_error

from qtorch.metrics.generation import Sample, kl_divergences, shares_below
from qtorch.metrics.regression import Residuals

RANDOM = np.random.default_rng(0)


@pytest.mark.parametrize("unit", [1, 1e-20])
def test_residuals_agree_with_scikit_learn_and_a_gaussian(unit):
    targets, weights = unit * RANDOM.uniform(0, 10, (40_000, 1)), RANDOM.uniform(size=40_000)
    predictions = targets + unit * RANDOM.normal(0.3, 0.4, targets.shape)
    result = Residuals(targets, predictions, weights, np.full_like(targets, unit / 2))
    found = result.summary(["energy"])
    assert found["rms"] / root_mean_squared_error(
        targets, predictions, sample_weight=weights
    ) == pytest.approx(1)
    assert found["r2"] == pytest.approx(r2_score(targets, predictions, sample_weight=weights))
    assert [found["bias"] / unit, found["resolution"] / unit, found["chi2"]] == pytest.approx(
        [0.3, 0.4, 1], rel=0.03
    )
    assert result.resampled(["energy"])["bias"].std() / unit == pytest.approx(0.4 / 30_000**0.5, rel=0.1)
    bins = result.profile(0)
    assert (abs(bins.resolution - 0.4 * unit) < 4 * bins.resolution_error).all()
    assert (abs(bins.bias - 0.3 * unit) < 4 * bins.bias_error).all()


def test_the_divergence_of_two_gaussians_and_the_auc():
    real, generated = RANDOM.normal(size=(200_000, 1)), RANDOM.normal(0.5, 1, (200_000, 1))
    assert kl_divergences(Sample.of(real), Sample.of(generated))[0] == pytest.approx(0.125, rel=0.03)
    reweighted = Sample.of(real, np.exp(0.5 * real[:, 0]))
    assert kl_divergences(reweighted, Sample.of(generated))[0] < 0.002
    first, second = real[:500, 0].round(), generated[:300, 0].round()
    assert shares_below(first, second).mean() == pytest.approx(
        roc_auc_score([1] * 500 + [0] * 300, [*first, *second])
    )
