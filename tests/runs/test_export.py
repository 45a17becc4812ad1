import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import qtorch
from qtorch.cli.main import main
from qtorch.data.toys import toy_jets
from qtorch.models import Classifier

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")

pytestmark = pytest.mark.usefixtures("no_figures")

FORMAT1 = Path(__file__).parent / "format1"
QUICK = ("trainer.enable_progress_bar=false", "trainer.max_steps=8")


def scores(path, features, **further):
    session = onnxruntime.InferenceSession(path)
    inputs = {"features": np.asarray(features, np.float32), **further}
    whole = session.run(None, inputs)[0]
    for rows in (1, 2, 5):
        part = session.run(None, {name: values[:rows] for name, values in inputs.items()})[0]
        np.testing.assert_allclose(part, whole[:rows], atol=1e-5)
    assert whole.dtype == np.float32
    return whole


def assert_agrees(found, predictions):
    expected = predictions.filter(regex="^(score|probability_)").to_numpy()
    assert expected.std() > 1e-3
    np.testing.assert_allclose(found[:, -expected.shape[1] :], expected, rtol=0, atol=1e-4)


def metadata(path):
    return {entry.key: json.loads(entry.value) for entry in onnx.load(path).metadata_props}


@pytest.fixture(scope="module")
def events():
    generator = np.random.default_rng(0)
    kind = generator.integers(3, size=400)
    table = pd.DataFrame(
        {
            "pt": generator.gamma(2 + kind, 3e4),
            "η": generator.normal(kind / 2),
            "jets": generator.poisson(2 + kind).astype(float),
            "kind": kind,
            "event": 10**12 + 7 * np.arange(400),
        }
    )
    table.loc[::7, "pt"], table.loc[1::9, "η"], table.loc[2::11, "jets"] = -999, np.nan, np.inf
    return table


def train_on(events, folder, *settings):
    events.to_parquet(folder / "events.parquet")
    table = ("data=table", f"data.path={folder}/events.parquet", "data.label=kind", "data.missing=-999")
    return qtorch.train(*QUICK, *table, *settings, folder=folder / "run")


def test_a_regressor_gives_its_targets_in_their_units(events, tmp_path):
    rows = events[["η", "jets", "kind"]].assign(mass=90 + events.kind**2)
    run = qtorch.train(*QUICK, "model=vqr", "data.target=[mass,kind]", data=rows, folder=tmp_path / "run")
    described = metadata(path := run.export(tmp_path / "model.onnx"))
    assert described["targets"] == ["mass", "kind"]
    expected = run.predict(rows)[["prediction_mass", "prediction_kind"]]
    np.testing.assert_allclose(scores(path, rows[described["features"]]), expected, rtol=0, atol=1e-4)


@pytest.mark.parametrize("model", ["vqc_angle", "qcnn", "qsvm"])
def test_a_table_with_missing_values_scores_as_in_predict(model, events, tmp_path):
    run = train_on(events, tmp_path, f"model={model}")
    path = run.export(tmp_path / "model.onnx")
    described = metadata(path)
    assert (described["features"], described["classes"]) == (["jets", "pt", "η"], [0, 1, 2])
    assert_agrees(scores(path, events[described["features"]]), run.predict(events))
    onnx.checker.check_model(path, full_check=True)
    graph = onnx.load(path).graph
    assert {node.domain for node in graph.node} == {""}
    assert len(graph.node) < 400
    assert str(Path(qtorch.__file__).parent).encode() not in path.read_bytes()


def test_each_event_is_scored_by_the_model_of_its_fold(events, tmp_path):
    run = train_on(events, tmp_path, "model=dnn", "data.folds=3", "data.fold_by=event")
    path = run.export(tmp_path / "model.onnx")
    features, numbers = events[metadata(path)["features"]], events["event"].to_numpy()
    found = scores(path, features, fold=numbers)
    assert_agrees(found, run.predict(events))
    assert np.abs(scores(path, features, fold=numbers + 1) - found).max() > 0.01


@pytest.mark.parametrize(
    ("model", "source"),
    [
        ("vqc_angle", "jets.csv"),
        ("vqc_amplitude", "features.h5"),
        ("qcnn", "images.h5"),
        ("cnn", "images.h5"),
        ("qsvm", "features.h5"),
        ("annni", "points.csv"),
    ],
)
def test_a_run_of_format_1_scores_as_it_did(model, source, tmp_path):
    run = qtorch.Run(FORMAT1 / model)
    path = run.export(tmp_path / "model.onnx")
    inputs = np.array(run.data.open(FORMAT1 / "inputs" / source).inputs)
    assert_agrees(scores(path, inputs), pd.read_csv(FORMAT1 / "expected" / f"{model}.csv"))
    inputs.reshape(len(inputs), -1)[1, 0] = np.nan
    assert np.isnan(scores(path, inputs)).all(1).nonzero()[0].tolist() == [1]


def test_resized_images(tmp_path):
    images = np.random.default_rng(0).normal(size=(80, 1, 7, 9)).astype(np.float32)
    np.savez(tmp_path / "images.npz", x=images, y=np.arange(80) % 2)
    settings = ("model=vqc_amplitude", "model.wires=4", "model.reduction=resize", "data=arrays")
    run = qtorch.train(*QUICK, *settings, f"data.path={tmp_path}/images.npz", folder=tmp_path / "run")
    assert_agrees(scores(run.export(tmp_path / "model.onnx"), images), run.predict(images))


def test_clouds_with_any_padding_and_equal_momenta(tmp_path):
    jets = toy_jets(80)
    jets["X"][:, 1:12, 0] = jets["X"][:, 1:12, 0].clip(max=5)
    np.savez(tmp_path / "jets.npz", **jets)
    settings = ("model=particle_vqc", "model.wires=3", "model.layers=1", f"data.path={tmp_path}/jets.npz")
    run = qtorch.train(*QUICK, *settings, folder=tmp_path / "run")
    clouds = run.data.open(jets).inputs[:, ::-1]
    clouds = np.where(clouds[..., :1] > 0, clouds, np.float32("nan"))
    assert_agrees(scores(run.export(tmp_path / "model.onnx"), clouds), run.predict(clouds))


def own_run(network, folder):
    inputs = np.random.default_rng(0).normal(size=(80, 4)).astype(np.float32)
    np.savez(folder / "rows.npz", x=inputs, y=np.arange(80) % 2)
    settings = ("data=arrays", f"data.path={folder}/rows.npz")
    return qtorch.train(*QUICK, *settings, model=Classifier(network), folder=folder / "run"), inputs


def test_a_network_of_ones_own(tmp_path):
    from tests.nn.test_export import layered

    layers = torch.nn.BatchNorm1d(4), qtorch.QuantumLayer(layered, {"w": 12}), torch.nn.Dropout()
    run, inputs = own_run(torch.nn.Sequential(*layers, torch.nn.Linear(3, 2)), tmp_path)
    assert_agrees(scores(run.export(tmp_path / "model.onnx"), inputs), run.predict(inputs))


def test_a_file_that_disagrees_replaces_nothing(tmp_path):
    run, _ = own_run(torch.nn.Sequential(torch.nn.Linear(4, 2), torch.nn.Softmax(0)), tmp_path)
    (tmp_path / "model.onnx").write_text("mine")
    with pytest.raises(ValueError, match="differs from the trained one"):
        run.export(tmp_path / "model.onnx", overwrite=True)
    assert (tmp_path / "model.onnx").read_text() == "mine"


def command(monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", ["qtorch", "export", *map(str, arguments)])
    main()


def test_the_command_replaces_a_file_only_on_request(tmp_path, monkeypatch, caplog):
    caplog.set_level("INFO")
    (path := tmp_path / "model.onnx").write_text("mine")
    with pytest.raises(SystemExit, match="--overwrite"):
        command(monkeypatch, FORMAT1 / "cnn", path)
    assert path.read_text() == "mine"
    command(monkeypatch, FORMAT1 / "cnn", path, "--overwrite")
    assert "classes" in metadata(path)
    assert "In onnxruntime it agrees" in caplog.text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["vqe", "model.onnx"], "cannot be exported"),
        (["qgnn", "model.onnx"], "cannot be exported"),
        (["vqc_angle", "model.onnx", "backend=noisy"], "neither shots nor noise.*backend=native"),
        (["vqc_angle", "model.ckpt"], r"ends in \.onnx"),
    ],
)
def test_the_command_says_why_it_writes_nothing(arguments, message, tmp_path, monkeypatch):
    with pytest.raises(SystemExit, match=message):
        command(monkeypatch, FORMAT1 / arguments[0], tmp_path / arguments[1], *arguments[2:])
    assert not list(tmp_path.iterdir())


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    with pytest.raises(ImportError, match=r"\.\[onnx\]"):
        qtorch.Run(FORMAT1 / "cnn").export(tmp_path / "model.onnx")
