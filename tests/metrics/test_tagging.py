import numpy as np
import pytest
import torch

from qtorch.metrics import TaggingPower
from qtorch.metrics.tagging import best_cut, tag, tagging_summary


def jets(untagged, right, wrong):
    labels = torch.arange(untagged + right + wrong) % 2
    outcomes = torch.tensor([0] * untagged + [1] * right + [-1] * wrong)
    return outcomes * (2 * labels - 1), labels


@pytest.mark.parametrize(
    ("efficiency", "mistag", "error"), [(1, 0.4, 0.00392), (0.6, 0.35, 0.00446), (0.1, 0.3, 0.00237)]
)
def test_the_errors_are_the_binomial_ones(efficiency, mistag, error):
    tagged, wrong = round(1e4 * efficiency), round(1e4 * efficiency * mistag)
    assert tagging_summary(*jets(10_000 - tagged, tagged - wrong, wrong)) == pytest.approx(
        {
            "efficiency": efficiency,
            "efficiency_error": (efficiency * (1 - efficiency) / 1e4) ** 0.5,
            "mistag": mistag,
            "mistag_error": (mistag * (1 - mistag) / tagged) ** 0.5,
            "power": efficiency * (1 - 2 * mistag) ** 2,
            "power_error": error,
        },
        rel=2e-3,
    )


def test_the_weighted_error_matches_the_spread_of_repeated_experiments():
    rng, labels = np.random.default_rng(0), torch.ones(2000, dtype=torch.long)
    trials = [
        tagging_summary(
            torch.tensor(rng.choice([0, 1, -1], 2000, p=[0.4, 0.42, 0.18])),
            labels,
            torch.tensor(rng.exponential(size=2000)),
        )
        for _ in range(600)
    ]
    spread = np.std([each["power"] for each in trials])
    assert np.mean([each["power_error"] for each in trials]) == pytest.approx(spread, rel=0.1)


def test_batches_add_up():
    tags, labels = jets(30, 50, 20)
    metric = TaggingPower()
    for rows in torch.arange(100).split(33):
        metric.update(tags[rows], labels[rows])
    assert {name: float(value) for name, value in metric.compute().items()} == tagging_summary(tags, labels)


@pytest.mark.parametrize(("counts", "power"), [((5, 5, 0), 0.5), ((5, 0, 0), 0), ((0, 0, 0), 0)])
def test_bins_without_wrong_or_tagged_jets_are_finite(counts, power):
    summary = tagging_summary(*jets(*counts))
    assert summary["power"] == power
    assert np.isfinite(list(summary.values())).all()


def test_the_cut_drops_the_jets_that_carry_no_information():
    labels = torch.arange(1000) % 2
    sure = torch.arange(1000) < 400
    scores = torch.where(
        sure, 0.1 + 0.8 * labels, 0.45 + 0.1 * torch.rand(1000, generator=torch.manual_seed(0))
    )
    assert torch.equal(tag(scores, best_cut(scores, labels)), sure * (2 * labels - 1))
