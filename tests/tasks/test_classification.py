import json
import re
from importlib.resources import files

import numpy as np
import pandas as pd
import pytest
import torch
from hydra import compose, initialize_config_module
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.utils import instantiate
from omegaconf import OmegaConf
from sklearn.datasets import load_digits
from sklearn.metrics import roc_auc_score

from qtorch.cli.checkpoint import load_run
from qtorch.data.classification import SAMPLES
from qtorch.nn import TTN, DirectReadout, QuantumLayer
from qtorch.runs import results
from qtorch.runs.building import build_model, configured_task, with_input_sizes
from qtorch.runs.config import subject
from tests.running import predict, train

TINY = ("data.train_size=20", "data.validation_size=10", "data.test_size=10", "trainer.max_steps=2")
SMALL_DATA = {
    "AgassiData": ("data.grid=6",),
    "ANNNIData": ("data.spins=6", "data.grid=5", "data.states=exact", "data.cache=false"),
    "TrackMLData": ("data.simulated_events=3", "data.use_truth=true", "data.min_pt=1.0"),
}
TWO_DIGITS = ("data=digits", "data.classes=[3,6]")


def options(group):
    return sorted(file.name.removesuffix(".yaml") for file in (files("qtorch.conf") / group).glob("*.yaml"))


def is_classifier(config):
    return config.model._target_ == "qtorch.models.Classifier" and "train_size" in config.data


def skip_unless_classifier(config):
    if not is_classifier(config):
        pytest.skip("it is tested with its own task")


def figures(run):
    return re.findall(r'base64,[^"]+" alt="([^"]+)"', (run / "report.html").read_text(encoding="utf-8"))


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Trains into tmp_path/run without drawing, which would take most of the time."""
    monkeypatch.setattr(results, "render_page", lambda **_: "")
    return lambda *overrides, folder="run": train("report.pdf=false", *overrides, folder=tmp_path / folder)


@pytest.fixture(scope="module")
def jets_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("jets")
    sizes = ("data.train_size=2000", "data.validation_size=500", "trainer.max_steps=200")
    train("model=vqc_angle", *sizes, folder=folder)
    return folder


def test_the_jet_metrics_follow_from_the_predictions(jets_run):
    metrics = json.loads((jets_run / "metrics.json").read_text())
    table = pd.read_csv(jets_run / "predictions.csv")
    sample = pd.read_csv(SAMPLES / "jets.csv.gz").iloc[table.row]
    assert table.row.is_monotonic_increasing
    assert table[["idx", "label"]].values.tolist() == sample[["idx", "Jet_LABEL"]].values.tolist()
    assert metrics["test/auc"] == pytest.approx(roc_auc_score(table.label, table.score))
    assert metrics["test/accuracy"] == pytest.approx((table.label == table.prediction).mean())
    assert metrics["baseline/jet_charge_auc"] == pytest.approx(roc_auc_score(table.label, sample.Jet_QTOT))
    assert min(metrics["test/auc"], metrics["baseline/trees_auc"]) > 0.6
    tagged = table[(table.score - 0.5).abs() > metrics["test/tagging_cut"]]
    dilution = 2 * (tagged.label == tagged.prediction).mean() - 1
    assert metrics["test/tagging_power"] == pytest.approx(len(tagged) / len(table) * dilution**2)
    muons = table[table.Jet_muon_PT > 5000]
    assert metrics["baseline/muon_tagging_mistag"] == pytest.approx(
        ((muons.Jet_muon_q > 0) != muons.label).mean()
    )


def test_the_jet_report_is_complete_and_names_the_sample(jets_run):
    tagging = ["Tagging against jet pT", "Tagging against jet η"]
    assert figures(jets_run) == [
        "Learning curves",
        "ROC curve",
        "Scores and overtraining",
        "Confusion matrix",
        "Permutation importance",
        *tagging,
        "Circuit",
    ]
    assert "vqc_angle on generated jets" in (jets_run / "report.html").read_text(encoding="utf-8")
    facts = json.loads((jets_run / "run.json").read_text())
    assert (facts["model"], facts["data"], facts["generated"]) == ("vqc_angle", "jets", True)


@pytest.mark.parametrize("overrides", [[], ["backend=native"]])
def test_unlabelled_jets_get_the_scores_of_the_run(jets_run, tmp_path, overrides):
    expected = pd.read_csv(jets_run / "predictions.csv")[:30]
    jets = pd.read_csv(SAMPLES / "jets.csv.gz").iloc[expected.row].drop(columns="Jet_LABEL")
    jets.iloc[:, ::-1].to_parquet(tmp_path / "new.parquet", index=False)
    predict(jets_run, tmp_path / "new.parquet", tmp_path / "scores.csv", overrides=overrides)
    table = pd.read_csv(tmp_path / "scores.csv")
    assert "label" not in table
    assert table.idx.tolist() == expected.idx.tolist()
    np.testing.assert_allclose(table.score, expected.score, atol=1e-5)


def test_only_the_backend_can_be_overridden(jets_run, tmp_path):
    with pytest.raises(ValueError, match="only the backend"):
        load_run(jets_run, overrides=["model.wires=3"])
    checkpoint = torch.load(jets_run / "model.ckpt", weights_only=True)
    checkpoint["config"]["backend"] = {"_target_": "qtorch.backends.NativeBackend", "strategy": None}
    torch.save(checkpoint, tmp_path / "model.ckpt")
    model, _ = load_run(tmp_path, overrides=["backend.strategy=contraction"])
    assert model.network.circuit.backend.strategy == "contraction"
    checkpoint["config"]["backend"]["_target_"] = "os.getcwd"
    torch.save(checkpoint, tmp_path / "model.ckpt")
    with pytest.raises(ValueError, match="--trust"):
        load_run(tmp_path)


def test_predict_replaces_only_earlier_predictions(jets_run, tmp_path):
    pd.read_csv(SAMPLES / "jets.csv.gz", nrows=5).to_csv(tmp_path / "jets.csv")
    for _ in range(2):
        predict(jets_run, tmp_path / "jets.csv", tmp_path / "scores.csv")
    (tmp_path / "more.csv").write_bytes(jets := (tmp_path / "jets.csv").read_bytes())
    for source, output in (("more.csv", "jets.csv"), ("scores.csv", "scores.csv")):
        with pytest.raises(ValueError, match="Name a new file"):
            predict(jets_run, tmp_path / source, tmp_path / output)
    assert (tmp_path / "jets.csv").read_bytes() == jets


@pytest.mark.parametrize("model", ["vqc_angle", "vqc_amplitude", "qcnn", "qsvm", "dnn", "cnn"])
def test_each_model_learns_three_digits_and_is_restored(run, tmp_path, model):
    metrics = run(f"model={model}", "data=digits", "data.classes=[0,4,7]", "trainer.max_steps=80")
    assert metrics["test/accuracy"] > 0.9
    load_digits(as_frame=True).data.to_csv(tmp_path / "all.csv")
    predict(tmp_path / "run", tmp_path / "all.csv", tmp_path / "scores.csv")
    expected, columns = pd.read_csv(tmp_path / "run" / "predictions.csv"), ["prediction", "probability_7"]
    np.testing.assert_allclose(
        pd.read_csv(tmp_path / "scores.csv").loc[expected.row, columns], expected[columns], atol=1e-4
    )
    layers = [each for each in load_run(tmp_path / "run")[0].modules() if isinstance(each, QuantumLayer)]
    assert len(layers) == (model not in ("dnn", "cnn"))
    assert all(layer.backend is not None for layer in layers)


@pytest.mark.parametrize("model", ["vqc_amplitude", "qcnn", "qsvm", "dnn", "cnn"])
def test_each_model_alone_runs_offline(run, model):
    assert 0 <= run(f"model={model}", *TINY)["test/auc"] <= 1


@pytest.mark.parametrize("optimizer", options("optimizer"))
def test_each_optimizer_learns(run, optimizer):
    small = ("experiment=minimisers_digits", "data.train_size=30", "tuned.steps=150")
    assert run(*small, f"optimizer={optimizer}")["test/auc"] > 0.9


@pytest.mark.parametrize("experiment", options("experiment"))
def test_each_experiment_starts_and_its_sweep_composes(run, configure, experiment):
    config = configure(f"experiment={experiment}")
    small = SMALL_DATA.get(config.data._target_.rpartition(".")[2], ()) if "data" in config else ()
    if is_classifier(config):
        few = ["optimizer.evaluations=3"] if "evaluations" in config.optimizer else []
        assert run(f"experiment={experiment}", *TINY, *small, *few)["parameters"] > 0
    else:  # The others take long to train.
        settings = OmegaConf.to_container(configure(f"experiment={experiment}", *small), resolve=True)
        data = instantiate(settings[subject(settings)], _convert_="all")
        task = configured_task(settings, {})
        task.setup(data)
        assert isinstance(build_model(task, with_input_sizes(settings, data), data), task.model_type)
    with initialize_config_module("qtorch.conf", version_base="1.3"):
        sweep = compose("train", [f"experiment={experiment}"], return_hydra_config=True).hydra.sweeper.params
        for override in OverridesParser.create().parse_overrides(
            [f"{key}={sweep[key]}" for key in sweep or ()]
        ):
            for value in (
                list(override.sweep_string_iterator())[1:] if override.key_or_group != "seed" else ()
            ):
                assert compose(
                    "train", [f"experiment={experiment}", f"{override.key_or_group}={value}"]
                ).model


@pytest.mark.parametrize("model", options("model/published"))
def test_each_published_model_is_compiled(configure, model):
    skip_unless_classifier(config := configure(f"model=published/{model}"))
    settings = OmegaConf.to_container(config, resolve=True)
    if config.data._target_.endswith("ParticleData"):
        pytest.skip("it is tested with the particle clouds")
    settings["model"]["network"].update(input_shape=[16], classes=2)
    classifier = build_model(configured_task(settings, {}), settings, None)
    assert classifier(torch.rand(2, 16)).sum().item() == pytest.approx(2)
    assert "PennyLane" not in classifier.network.circuit.explain()


def test_the_svm_says_when_it_uses_part_of_the_training_set(run, caplog):
    assert run("model=qsvm", *TWO_DIGITS, "model.max_rows=30")["parameters"] <= 31
    assert "uses 30 of" in caplog.text


def test_parts_are_swapped_by_config(run, tmp_path):
    swaps = ("ansatz=ttn", "readout=direct", "embedding=entangling", "model.loss=square")
    run("model=vqc_angle", *TWO_DIGITS, *swaps, *TINY, "+trainer.precision=64")
    network = load_run(tmp_path / "run")[0].network
    assert isinstance(network.ansatz, TTN)
    assert isinstance(network.readout, DirectReadout)


def test_the_seed_decides_the_numbers_and_not_the_split(run, tmp_path):
    first, again, other = (
        run("model=dnn", *TWO_DIGITS, *TINY, f"seed={seed}", folder=name)
        for name, seed in zip("abc", (0, 0, 1), strict=True)
    )
    assert first == again != other
    assert len({tuple(pd.read_csv(tmp_path / name / "predictions.csv").row) for name in "abc"}) == 1


def test_test_labels_influence_nothing_but_the_metrics(run, tmp_path):
    jets = pd.read_csv(SAMPLES / "jets.csv.gz", nrows=600)
    jets[:400].to_csv(tmp_path / "train.csv")
    jets[400:].to_csv(tmp_path / "a.csv")
    jets[400:].assign(Jet_LABEL=1 - jets.Jet_LABEL).to_csv(tmp_path / "b.csv")
    paths = f"data.path='{tmp_path}/train.csv'", "model=dnn", "trainer.max_steps=60"
    first, flipped = (run(*paths, f"data.test_path='{tmp_path}/{name}.csv'", folder=name) for name in "ab")
    assert first["test/tagging_cut"] == flipped["test/tagging_cut"]
    for name in ("test/auc", "baseline/trees_auc"):
        assert first[name] == pytest.approx(1 - flipped[name])


def test_a_weighted_table_with_awkward_text(frame, tmp_path):
    labels = frame.kind.map({0: "<b>$_$", 1: "=signal"})
    weights = np.where(frame.index % 9, 1 + frame.index % 3, -1)
    awkward = frame.assign(kind=labels, w=weights, score="@x", name="007", **{"=1+1": "-2 jets"})
    awkward.to_csv(tmp_path / "table.csv", index=False)
    table_data = ("data=table", f"data.path='{tmp_path}/table.csv'", "data.label=kind", "data.weight=w")
    metrics = train(
        "model=dnn", *table_data, "data.positive='=signal'", "trainer.max_steps=30", folder=tmp_path / "run"
    )
    table = pd.read_csv(tmp_path / "run" / "predictions.csv", dtype={"name": str})
    assert table.loc[0, ["name", "input_score", "'=1+1"]].tolist() == ["007", "'@x", "'-2 jets"]
    assert set(table.label) == set(table.prediction) == {"<b>$_$", "'=signal"}
    np.testing.assert_array_equal(table.weight, weights[table.row])
    assert metrics["test/accuracy"] == pytest.approx(
        np.average(table.label == table.prediction, weights=table.weight)
    )
    assert "<b>" not in (tmp_path / "run" / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("logger", "pattern"),
    [("csv", "logs/metrics.csv"), ("tensorboard", "logs/events.*"), ("wandb", ""), ("none", "")],
)
def test_each_logger(run, tmp_path, monkeypatch, logger, pattern):
    monkeypatch.setenv("WANDB_MODE", "disabled")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    run("model=dnn", *TWO_DIGITS, *TINY, f"logger={logger}")
    assert (tmp_path / "run" / "logs").exists() == bool(pattern)
    assert not pattern or any(b"test/auc" in file.read_bytes() for file in (tmp_path / "run").glob(pattern))


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        (["model=qgnn", "data=jets"], "go with model=qgnn"),
        (["model=dnn", "data=trackml"], "go with model=qgnn"),
        (["model=cnn", "data=pileup_features"], "model=dnn"),
        (["model=dnn", "data=table"], "data.label"),
        (["model=dnn", "data=digits", "model.loss=hinge"], "loss must be one of"),
        (["model=gnn", "data.simulated_events=3", "optimizer=lbfgs"], "whole training set"),
    ],
)
def test_a_pairing_that_cannot_work_says_why(run, overrides, cause):
    with pytest.raises(Exception, match=cause):
        run(*overrides)


def test_a_diverged_classifier_fails(run):
    with pytest.raises(FloatingPointError, match="diverged"):
        run("model=vqc_angle", *TWO_DIGITS, "optimizer.lr=1e30", "trainer.max_steps=12")


@pytest.mark.parametrize(
    ("overrides", "path", "metric", "least"),
    [
        (["model=vqc_angle", "data=pileup_features"], "w-jets/features_no_pile.h5", "test/auc", 0.93),
        (["model=vqc_amplitude", "data=mnist"], "mnist", "test/accuracy", 0.92),
        (["model=qcnn", "data=mnist", "data.classes=[0,1]"], "mnist", "test/accuracy", 0.995),
    ],
)
def test_the_defaults_learn_the_real_data(run, real_data, overrides, path, metric, least):
    assert run(*overrides, f"data.path='{real_data / path}'")[metric] >= least
