import numpy as np
import pandas as pd
import pytest

from qtorch.data import TableData


def prepared(table, **settings):
    data = TableData("y", path=table, **settings)
    data.setup()
    return data


@pytest.fixture
def events():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=3000)
    return pd.DataFrame({"x": rng.normal(size=3000) + y, "z": rng.normal(size=3000), "y": y})


def class_totals(data, examples):
    _, classes, weights = data.one_batch(examples)
    return np.bincount(classes, weights)


def test_the_loss_sees_balanced_classes_and_the_metrics_the_physical_weights(events):
    events["w"] = np.where(events.y, 0.01, 7) * np.random.default_rng(1).uniform(1, 2, len(events))
    data = prepared(events, weight="w")
    for part in (data.training, data.validation):
        np.testing.assert_allclose(class_totals(data, part), len(part) / 2, 1e-5)
        np.testing.assert_array_equal(part.weights, events.w[part.identifiers.index])
        assert len(np.unique((part.loss_weights / part.weights).round(9))) == 2
    assert data.yields == pytest.approx(events.groupby("y").w.sum().tolist())
    assert "equally likely classes" in " ".join(data.describe())
    physical = prepared(events, weight="w", balance=False)
    np.testing.assert_array_equal(physical.training.loss_weights, physical.training.weights)


def test_unweighted_classes_are_balanced_only_on_request(events):
    events = events[(events.y == 0) | (events.index < 600)]
    plain, balanced = prepared(events), prepared(events, balance=True)
    assert plain.training.loss_weights is None
    np.testing.assert_allclose(class_totals(balanced, balanced.training), len(balanced.training) / 2, 1e-5)


def test_negative_weights_lower_the_density_where_they_lie():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=20_000), np.arange(20_000) % 2
    is_negative = (y == 0) & (x > 0) & (rng.random(len(x)) < 0.4)
    data = prepared({"x": x, "y": y, "w": np.where(is_negative, -1.0, 1.0)}, weight="w", balance=False)
    for part in (data.training, data.validation):
        assert part.weights.min() == -1
        assert part.loss_weights.min() > 0
        x, is_background = part.inputs[:, 0], part.labels == 0
        assert part.loss_weights[is_background & (x > 0.2)].mean() == pytest.approx(0.2, abs=0.06)
        assert part.loss_weights[is_background & (x < -0.2)].mean() == pytest.approx(1, abs=0.06)
        assert (part.loss_weights[~is_background] == 1).all()


def truth_code(events, rng):
    return np.where(events.y, rng.choice([5, -5], len(events)), rng.choice([-2, 1, 3, 21], len(events)))


@pytest.mark.parametrize(
    ("column", "given"),
    [
        (lambda events, rng: np.where(events.index % 50, truth_code(events, rng), 0), "label"),
        (lambda events, rng: events.y ^ (rng.random(len(events)) < 0.03), "label"),
        (lambda events, rng: np.where(events.y, rng.normal(125, 2, len(events)), np.nan), "label"),
        (lambda events, rng: events.w * np.where(events.y, 0.003, 10), "label"),
        (lambda events, rng: events.w * rng.normal(1, 0.02, len(events)), "weight"),
        (lambda events, rng: np.sign(events.w), "weight"),
    ],
)
def test_a_default_feature_that_gives_the_answer_stops_the_run(events, column, given, caplog):
    rng = np.random.default_rng(1)
    events["w"] = rng.uniform(0.5, 2, len(events)) * rng.choice([1, -1], len(events), p=[0.85, 0.15])
    events["extra"] = column(events, rng)
    with pytest.raises(ValueError, match=rf"'extra' all but gives the {given}.*data\.exclude=\[extra\]"):
        prepared(events, weight="w")
    assert prepared(events, weight="w", exclude=["ext*"]).features == ["x", "z"]
    assert prepared(events, weight="w", features=["x", "extra"]).features == ["x", "extra"]
    assert "all but gives" in caplog.text


def test_an_exact_truth_code_and_a_named_weight_are_left_out(events, caplog):
    rng = np.random.default_rng(1)
    events = events.assign(pdg=truth_code(events, rng), KaggleWeight=rng.random(len(events)) + events.y)
    assert prepared(events).features == ["x", "z"]
    assert "a code of the label ('pdg')" in caplog.text


def test_a_strong_feature_and_the_factors_of_a_weight_are_no_leak(events):
    rng = np.random.default_rng(1)
    events = events.assign(x=events.x + 2 * events.y, a=rng.random(len(events)), b=rng.random(len(events)))
    assert prepared(events, weight="a * b").features == ["x", "z"]
