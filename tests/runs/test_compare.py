import argparse
import json

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy.stats import sem

from qtorch.cli import compare
from qtorch.report.compare_plots import EFFICIENCIES
from qtorch.runs.comparison import read_run

LABELS = np.arange(200) % 2


def write_run(folder, model="vqc", seed=0, auc=0.7, size=100, columns=None, **record):
    scores = 1 / (1 + np.exp(0.5 - LABELS - np.random.default_rng(seed).normal(size=len(LABELS))))
    predictions = {"label": LABELS, "prediction": (scores > 0.5) * 1, "score": scores} | (columns or {})
    record = {"data": "jets", "data_description": "200 jets", "generated": False, "parameters": 12} | record
    config = {"seed": seed, "data": {"train_size": size}, "logger": {"save_dir": str(folder)}}
    folder.mkdir(parents=True)
    pd.DataFrame(predictions).to_csv(folder / "predictions.csv", index=False)
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    (folder / "metrics.json").write_text(json.dumps({"test/auc": auc, "val/loss": 0.5}))
    (folder / "run.json").write_text(json.dumps({"model": model, "train_seconds": 2.0 + seed} | record))
    return folder


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Runs the command in a temporary folder, and returns what it prints."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        parser = argparse.ArgumentParser()
        compare.add_arguments(parser)
        compare.run(parser.parse_args(list(map(str, arguments))))
        return capsys.readouterr().out

    return run


def test_a_sweep_gives_means_errors_and_figures(command, tmp_path):
    aucs = {100: [0.61, 0.64, 0.62], 1000: [0.70, 0.71, 0.69]}
    for size, values in aucs.items():
        for seed, auc in enumerate(values):
            write_run(tmp_path / f"sweep/{size}_{seed}", seed=seed, auc=auc, size=size)

    printed = command("sweep", "sweep/100_0", "--output", "out")

    assert not any(word in printed for word in ("WARNING", "GENERATED", "Left out"))
    table = pd.read_csv("out/table.csv")
    assert table["data.train_size"].tolist() == [100, 1000]
    assert table["test/auc"].tolist() == pytest.approx([np.mean(values) for values in aucs.values()])
    assert table["test/auc_sem"].tolist() == pytest.approx([sem(values) for values in aucs.values()])
    assert table.loc[0, ["seeds", "parameters", "train_seconds"]].tolist() == [3, 12, 3]
    errors = table.loc[0, ["test/auc_sem", "test/auc_bootstrap", "test/auc_total_error"]].astype(float)
    assert (total := errors.iloc[2]) == pytest.approx(np.hypot(*errors[:2]))
    assert f"0.623 ± {total:.3f}" in printed
    assert rf"vqc, train\_size=100 & 0.623 $\pm$ {total:.3f}" in (tmp_path / "out/table.tex").read_text()
    figures = sorted((tmp_path / "out").glob("*.pdf"))
    assert [path.stem for path in figures] == ["against_data.train_size", "roc"]
    assert all(b"/Type3" not in path.read_bytes() for path in figures)


@pytest.mark.parametrize("columns", [{"label": LABELS[::-1]}, {"weight": 1 + LABELS}, {"idx": range(200)}])
def test_says_when_the_test_data_differs(command, tmp_path, columns):
    printed = command(write_run(tmp_path / "a"), write_run(tmp_path / "b", "dnn", columns=columns))
    assert "not all tested on the same data.\n  Test set 1: vqc\n  Test set 2: dnn" in printed


def test_names_what_it_leaves_out_and_what_is_generated(command, tmp_path):
    for name in "abc":
        write_run(tmp_path / "all" / name, generated=True)
    (tmp_path / "all/c/metrics.json").unlink()
    printed = command("all", "--output", "out")
    assert "Left out all/b: an earlier run has the same settings and seed" in printed
    assert "Left out all/c: it has not finished" in printed
    for text in (printed, *((tmp_path / "out" / name).read_text() for name in ("table.tex", "report.html"))):
        assert "jets (generated)" in text


def test_users_text_stays_text(command, tmp_path):
    name = r"=1+1 <script> $\bad{ 100%"
    command(write_run(tmp_path / "a", name, data_description="<b>"), "--output", "out")
    page = (tmp_path / "out/report.html").read_text()
    assert "&lt;script&gt;" in page
    assert "<script>" not in page
    assert "<b>" not in page
    assert pd.read_csv("out/table.csv")["model"][0] == "'" + name
    assert r"\$\textbackslash bad\{ 100\%" in (tmp_path / "out/table.tex").read_text()


def test_configs_are_neither_resolved_nor_run(tmp_path):
    config = write_run(tmp_path / "a") / "config.yaml"
    config.write_text("home: ${oc.env:HOME}")
    assert read_run(config.parent)[0].settings["home"] == "${oc.env:HOME}"
    config.write_text(f"seed: !!python/object/apply:os.mkdir [{tmp_path / 'made'}]")
    with pytest.raises(ValueError, match="Cannot read"):
        read_run(config.parent)
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize("names", [("0", "1"), ("1", "0"), ("top", "qcd")])
@pytest.mark.parametrize("scale", [1, 0.5])  # At 0.5, nothing is predicted to be signal.
def test_roc_follows_the_scored_class_and_the_weights(tmp_path, names, scale):
    scores = scale * np.array([0.9, 0.8, 0.3, 0.1])
    columns = {"label": np.take(names, [1, 0, 1, 0]), "prediction": np.take(names, (scores > 0.5) * 1)}
    table = pd.DataFrame(columns | {"score": scores, "weight": [1, 1, 1, 3]})
    table.to_csv(write_run(tmp_path / "a") / "predictions.csv", index=False)
    curve = read_run(tmp_path / "a")[0].results
    assert np.interp([0.25, 0.75], EFFICIENCIES, curve).tolist() == [0, 0.25]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("run.json", '{"model": 1}'),
        ("metrics.json", "{"),
        ("config.yaml", ""),
        ("predictions.csv", "score\n0.5"),
        ("predictions.csv", "label,prediction,score\n0,0,nan\n1,1,0.7"),
    ],
)
def test_a_damaged_file_is_named(command, tmp_path, name, content):
    (write_run(tmp_path / "a") / name).write_text(content)
    with pytest.raises(ValueError, match=f"Cannot read a/{name}"):
        command("a")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing"], "not a folder"),
        (["empty"], "holds no run"),
        (["a", "--output", "a"], "not a new or empty folder"),
        (["a", "--metric", "AUC"], "nearest are .*test/auc"),
        (["a", "--against", "size"], "nearest are data.train_size"),
    ],
)
def test_mistakes_get_one_message_and_write_nothing(command, tmp_path, arguments, message):
    write_run(tmp_path / "a")
    (tmp_path / "empty").mkdir()
    before = set(tmp_path.rglob("*"))
    with pytest.raises((ValueError, OSError), match=message):
        command(*arguments)
    assert set(tmp_path.rglob("*")) == before


def test_solvers_are_compared_by_their_energies(command, tmp_path):
    for coupling, exact in ((0.5, -2.179449472), (1.0, -2.645751311)):
        folder = write_run(tmp_path / f"sweep/{coupling}", model="vqe", data="lmg")
        (folder / "predictions.csv").unlink()
        (folder / "config.yaml").write_text(yaml.safe_dump({"data": None, "system": {"coupling": coupling}}))
        metrics = {"energy": exact + 3e-7, "energy_exact": exact, "energy_error": 3e-7}
        (folder / "metrics.json").write_text(json.dumps(metrics))

    printed = command("sweep", "--output", "out")

    assert all(text in printed for text in ("System", "coupling=0.5", "-2.17944917", "-2.17944947", "3e-07"))
    assert "test set" not in printed
    assert {path.stem for path in tmp_path.glob("out/*.pdf")} == {"energy_error", "against_system.coupling"}
