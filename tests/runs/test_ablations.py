"""`ablation=` in whole runs."""

import numpy as np
import pandas as pd
import pytest
import torch

import qtorch
from qtorch.models import Classifier
from qtorch.nn import QuantumBlock
from qtorch.tasks import Outcome
from tests.running import train

ROWS = pd.DataFrame(np.random.default_rng(0).normal(size=(120, 2)), columns=["a", "b"])
ROWS["label"] = (ROWS.a + ROWS.b > 0).astype(int)
SHORT = ("data.label=label", "trainer.max_steps=3")


@pytest.fixture(autouse=True)
def without_figures(monkeypatch):
    monkeypatch.setattr(Outcome, "sections", lambda _: [])


def test_ablations_of_an_own_model_load_predict_and_compare(tmp_path):
    torch.manual_seed(0)
    model = Classifier(QuantumBlock(2, 2, circuits=1, wires=2))
    initial, counts = model.network.circuits.weights.detach().clone(), {}
    for ablation in ("frozen", "separable", "linear", "null"):
        metrics = train(*SHORT, f"ablation={ablation}", model=model, data=ROWS, folder=tmp_path / ablation)
        counts[ablation] = metrics["parameters_in_circuits"], metrics["parameters_outside_circuits"]
        run = qtorch.Run(tmp_path / ablation, trust=True)
        tested = run.table()
        np.testing.assert_allclose(run.predict(ROWS).score[tested.row], tested.score, atol=1e-6)
        if ablation != "linear":
            assert run.model.network.circuits.weights.equal(initial) == (ablation == "frozen")
    assert counts == {"frozen": (3, 10), "separable": (3, 10), "linear": (0, 13), "null": (3, 10)}


def test_a_model_with_nothing_left_to_train_is_tested_and_named_as_ablated(tmp_path, caplog):
    circuit = ("model=vqc_angle", "readout=direct", "model.train_scales=false", "model.layers=1")
    frozen = train(*circuit, *SHORT, "ablation=frozen", data=ROWS, folder=tmp_path / "frozen")
    assert frozen["parameters_outside_circuits"] == 0
    assert "tested as it was initialised" in caplog.text
    train("model=dnn", *SHORT, data=ROWS, folder=tmp_path / "twin")
    table = qtorch.compare(tmp_path).table
    assert table[["Model", "In circuits"]].to_numpy().tolist() == [
        ["vqc_angle, ablation=frozen", "8"],
        ["dnn", "0"],
    ]


def test_a_kernel_takes_a_linear_map(tmp_path):
    assert train("model=qsvm", "ablation=linear", SHORT[0], data=ROWS, folder=tmp_path)["test/auc"] > 0.9
    assert len(qtorch.Run(tmp_path).predict(ROWS)) == len(ROWS)


def test_a_model_without_circuits_is_refused(tmp_path):
    with pytest.raises(ValueError, match="quantum layers, and DNN has none"):
        train("model=dnn", "ablation=linear", *SHORT, data=ROWS, folder=tmp_path)
