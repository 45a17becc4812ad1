from itertools import product

import numpy as np
import pytest

from qtorch.report import compare as report
from qtorch.report.compare_groups import RunSummary, estimate
from qtorch.report.compare_plots import EFFICIENCIES
from qtorch.report.numbers import with_error
from qtorch.tasks.scoring import ScoringTask


def run(model, settings, auc=0.7, curve=EFFICIENCIES**2, data="jets", generated=False):
    return RunSummary(
        "folder",
        model,
        data,
        "",
        generated,
        10,
        1.0,
        settings,
        {"test/auc": auc},
        "digest",
        curve,
        ScoringTask.headline,
    )


def compare(*arguments, **options):
    return report.compare(*arguments, **options, additions=[ScoringTask.compare])


def legend(section):
    return [text.get_text() for text in section.figure.legends[0].get_texts()]


@pytest.mark.parametrize(
    ("values", "text"),
    [
        ([0.66, 0.68], "0.670 ± 0.010"),
        ([0.5, 0.51992], "0.510 ± 0.010"),  # The error rounds up to the next power of ten.
        ([1000, 1500], "1250 ± 250"),
        ([10_000, 14_690], "12300 ± 2300"),
        ([0.1, 0.1, 0.1], "0.1 ± 0"),
        ([1.0e-9, 1.4e-9], "(1.20 ± 0.20)e-09"),
        ([0.123456], "0.12346"),
        ([0.5, np.nan], "n/a"),
    ],
)
def test_digits_follow_the_error(values, text):
    assert with_error(*map(float, estimate(values))) == text


def test_labels_leave_out_settings_that_follow_from_others():
    optimizers = [{"optimizer._target_": "a.Adam", "optimizer.lr": 0.1}, {"optimizer._target_": "b.COBYLA"}]
    runs = [
        run(
            "vqc",
            optimizer | {"model.network.layers": layers, "model.layers": layers, "data.split_seed": seed},
        )
        for optimizer, layers, seed in product(optimizers, (10, 2), (0, 1))
    ]
    runs.append(run("dnn", {"optimizer._target_": "a.Adam", "optimizer.lr": 0.001}, auc=0.9))

    result = compare(runs)

    labels = [f"vqc, {name}, layers={layers}" for name, layers in product(("Adam", "COBYLA"), (2, 10))]
    assert result.table["Model"].tolist() == [*labels, "dnn"]
    assert result.table["Seeds"].tolist() == ["2", "2", "2", "2", "1"]
    assert list(result.figures) == ["roc", "against_model.layers"]
    named = compare(runs, against=["model.network.layers", "optimizer"]).figures
    assert legend(named["against_model.network.layers"]) == ["vqc, Adam", "vqc, COBYLA", "dnn"]
    assert legend(named["against_optimizer._target_"]) == ["vqc, layers=2", "vqc, layers=10", "dnn"]
    ticks = named["against_optimizer._target_"].figure.axes[0].get_xticklabels()
    assert [tick.get_text() for tick in ticks] == ["Adam", "COBYLA"]


def test_a_sweep_plots_each_mean_and_thins_the_roc_curves():
    sizes = [3000, 30, 1000, 100, 300]
    runs = [run(model, {"data.train_size": size}, size / 1e4) for model in ("a", "b") for size in sizes]
    figures = compare([*runs, run("c", {"data.train_size": None}, 0.8)]).figures
    axes = figures["against_data.train_size"].figure.axes[0]
    np.testing.assert_allclose(axes.containers[0][0].get_xydata(), [(n, n / 1e4) for n in sorted(sizes)])
    assert axes.lines[-1].get_ydata() == [0.8, 0.8]
    assert axes.get_xscale() == "log"
    assert legend(figures["roc"]) == ["a, train_size=3000", "b, train_size=3000", "c, train_size=null"]


def test_roc_is_the_mean_over_seeds_and_generated_data_is_marked():
    runs = [run("a", {"seed": power}, curve=EFFICIENCIES**power, generated=True) for power in (2, 4)]
    figure = compare(runs).figures["roc"].figure
    mean = (EFFICIENCIES**2 + EFFICIENCIES**4) / 2
    np.testing.assert_allclose(figure.axes[0].lines[-1].get_xdata(), mean)
    np.testing.assert_allclose(figure.axes[1].lines[0].get_ydata()[1:], 1 / mean[1:])
    assert [text.get_text() for text in figure.artists] == ["Generated data"]


def test_other_data_always_shows():
    result = compare([run("a", {"data.pile_up": True}), run("b", {"data.pile_up": False})])
    assert result.table["Model"].tolist() == ["a, pile_up=true", "b, pile_up=false"]
    assert "differ in data.pile_up" in result.notes[-1]
    result = compare([run("a", {}), run("a", {}, data="digits", curve=None)])
    assert result.table["Model"].tolist() == ["a on jets", "a on digits"]
    assert "not all tested on the same data" in result.notes[-1]
