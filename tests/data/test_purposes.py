"""Tables for regression, generation and anomaly detection."""

import numpy as np
import pandas as pd
import pytest

from qtorch.data import TableData


def frame(rows=200, seed=0, **columns):
    values = np.random.default_rng(seed).normal(size=(rows, 3))
    return pd.DataFrame(values, columns=["z", "a", "y"]).assign(**columns)


def ready(purpose, **settings):
    data = TableData(**settings)
    data.purpose = purpose
    data.setup()
    return data


def test_targets_and_their_errors_follow_their_rows_and_are_no_features():
    table = frame(error=lambda rows: 1 + rows.y.abs())
    data = ready("regression", path=table, target="y", target_error="error")
    assert (data.features, data.classes) == (["a", "z"], [])
    inputs, truth, _ = data.one_batch(data.test)
    expected = table.loc[data.test.identifiers.index]
    np.testing.assert_allclose(inputs, expected[["a", "z"]], rtol=1e-6)
    np.testing.assert_array_equal(truth[:, 0], expected[["y", "error"]])


def test_new_input_needs_no_target():
    trained, reader = ready("regression", path=frame(), target="y"), TableData(target="y")
    reader.load_state_dict(trained.state_dict())
    assert reader.open(frame().drop(columns="y")).targets is None
    assert np.isnan(reader.open(frame(y=np.nan)).targets).all()


def test_a_generator_keeps_the_order_of_the_columns():
    assert ready("generation", path=frame()).features == ["z", "a", "y"]


def test_signal_changes_nothing_but_the_test_set():
    background, signal = frame(flag=0.0), frame(50, 1, flag=1.5, a=-50.0)
    background.loc[::9, "a"] = np.nan
    alone, both = (ready("anomalies", background=background, signal=each) for each in (None, signal))
    assert (alone.classes, both.classes, both.features) == ([0], [0, 1], ["a", "y", "z"])
    for part in ("training", "validation"):
        np.testing.assert_array_equal(getattr(alone, part).inputs, getattr(both, part).inputs)
    assert np.bincount(both.test.labels).tolist() == [40, 50]
    np.testing.assert_array_equal(ready("anomalies", path=background).training.inputs, alone.training.inputs)


def test_signals_may_be_in_the_test_file_alone():
    tested = frame(90, 1, kind=["Zprime", "qcd", "graviton"] * 30)
    data = ready("anomalies", path=frame(kind="qcd"), test_path=tested, label="kind")
    assert (data.classes, len(data.test)) == (["qcd", "graviton", "Zprime"], 90)


@pytest.mark.parametrize(
    ("purpose", "settings", "message"),
    [
        ("classification", {"path": frame()}, "column of labels"),
        ("classification", {"path": frame(), "target": "y"}, "is for a regression"),
        ("regression", {"path": frame()}, "data.target=COLUMN"),
        ("regression", {"path": frame(y=np.inf), "target": "y"}, "infinite in 200 row"),
        ("regression", {"path": frame(e=0.0), "target": "y", "target_error": "e"}, "above zero"),
        ("regression", {"path": frame(mev=lambda rows: 1e3 * rows.y), "target": "y"}, "repeats the target"),
        (
            "regression",
            {"path": frame(), "test_path": frame(9, 1)[["a", "z"]], "target": "y"},
            "no column 'y'",
        ),
        ("regression", {"path": frame(E=1), "target": "E", "features": ["a", "E"]}, "'E' is named twice"),
        ("generation", {"path": frame(kind=1), "label": "kind"}, "has no classes, so use data=table"),
        ("generation", {"path": frame(a=lambda rows: rows.a.where(rows.a < 2))}, "'a' is missing"),
        ("anomalies", {"signal": frame()}, "data.background=FILE"),
    ],
)
def test_data_that_does_not_suit_the_task_is_refused(purpose, settings, message):
    with pytest.raises(ValueError, match=message):
        ready(purpose, **settings)
