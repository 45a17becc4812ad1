"""Every kind of run knows its cost on IBM's hardware before its first job."""

import re

import numpy as np
import pytest
import torch
import yaml

import qtorch
from qtorch.backends import IBMBackend
from qtorch.backends.ibm import BudgetError, ServiceError
from qtorch.models import Classifier
from qtorch.nn import QuantumLayer
from qtorch.training import checkpointing
from tests.backends.ibm_mock import restart, serving
from tests.backends.test_ibm_rehearsal import circuit

IBM = ["backend=ibm", "backend.shots=8"]
VQE = ["model=vqe", "system.states=2", "model.repeats=2", "trainer.max_steps=2"]
TINY = ["model=vqc_angle", "model.wires=2", "model.layers=1", "trainer.max_steps=1", "data.batch_size=2"]
ARRAYS = (np.random.default_rng(0).normal(size=(40, 2)), np.arange(40) % 2)
KINDS = {
    "vqe": VQE,
    "spsa": [*VQE, "optimizer=spsa"],
    "cobyla": [*VQE, "optimizer=cobyla", "optimizer.evaluations=2"],
    "adapt": ["model=adapt_vqe", "model.measurement.repeats=2", "system.nucleus=He6"],
    "rl": ["model=rl_vqe", "system=deuteron", "model.episodes=2", "model.max_gates=3"],
    "classifier": TINY,
    "graphs": ["model=qgnn", "data.simulated_events=7", "trainer.max_steps=1"],
    "agassi": ["model=dnn", "data=agassi", "data.times=2"],
}


@pytest.fixture(autouse=True)
def cloud(monkeypatch, tmp_path, no_figures):
    with serving(monkeypatch, tmp_path / "jobs") as cloud:
        yield cloud


def refusal(action):
    """The executions and jobs that it says it needs, and the settings that allow them."""
    with pytest.raises(BudgetError, match="nothing was submitted") as caught:
        action()
    counts = re.search(r"take ([\d,]+) executions in (\d+) job", str(caught.value)).groups()
    return tuple(int(each.replace(",", "")) for each in counts), re.findall(
        r"backend\.\w+=\d+", str(caught.value)
    )


def submitted(cloud):
    return sum(job.executions for job in cloud.jobs), len(cloud.jobs)


@pytest.mark.parametrize("kind", ["vqe", "spsa", "cobyla", "adapt", "rl", "classifier"])
def test_a_run_is_refused_or_takes_what_was_foreseen(cloud, tmp_path, kind):
    def train(*limits):
        data = ARRAYS if kind == "classifier" else None
        return qtorch.train(*KINDS[kind], *IBM, *limits, data=data, folder=tmp_path / "run")

    foreseen, limits = refusal(lambda: train("backend.max_seconds=0", "backend.budget=0"))
    assert not cloud.jobs
    run = train(*limits)
    assert submitted(cloud) == foreseen
    assert "of ibm_manila, read on" in (run.folder / "circuits.txt").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "settings",
    [["model=vqe", "backend.shots=100"], [*VQE, "optimizer=lbfgs"], KINDS["graphs"], KINDS["agassi"]],
)
def test_a_run_beyond_the_default_limits_gets_no_job(cloud, tmp_path, settings):
    with pytest.raises(BudgetError, match="nothing was submitted"):
        qtorch.train("backend=ibm", *settings, folder=tmp_path / "run")
    assert not cloud.jobs


def test_a_model_given_as_an_object_is_rehearsed_on_a_copy(cloud, tmp_path):
    layer = QuantumLayer(circuit, {"weights": (1,)}, backend=IBMBackend(shots=8, max_seconds=5))
    before = layer.weights.detach().clone()
    model = Classifier(torch.nn.Sequential(layer, torch.nn.Linear(5, 2)))
    refusal(lambda: qtorch.train("trainer.max_steps=2", model=model, data=ARRAYS, folder=tmp_path / "run"))
    assert not cloud.jobs
    assert torch.equal(layer.weights, before)


def test_a_rehearsal_saves_no_checkpoint(tmp_path):
    keep = "+trainer.callbacks.keep"
    saving = [f"{keep}._target_=lightning.pytorch.callbacks.ModelCheckpoint", f"{keep}.every_n_train_steps=1"]
    refusal(lambda: qtorch.train(*VQE, *IBM, "backend.budget=0", *saving, folder=tmp_path / "run"))
    assert not list(tmp_path.rglob("*.ckpt"))


@pytest.mark.parametrize("old_config", [False, True])
def test_a_resumed_run_counts_and_pays_only_for_the_rest(cloud, tmp_path, monkeypatch, old_config):
    monkeypatch.setattr(checkpointing, "SAVE_SECONDS", 0)
    folder = tmp_path / "run"
    (_, jobs), _ = refusal(lambda: qtorch.train(*VQE, *IBM, "backend.budget=0", folder=folder))
    cloud.fault = lambda method, path: 403 if method == "POST" and len(cloud.jobs) == 4 else None
    with pytest.raises(ServiceError):
        qtorch.train(*VQE, *IBM, folder=folder)
    if old_config:  # As release 0.2.0 saved it.
        config = yaml.safe_load((folder / "config.yaml").read_text())
        del config["backend"]["max_seconds"]
        (folder / "config.yaml").write_text(yaml.safe_dump(config))
    cloud.fault = lambda *_: None
    restart()
    (_, rest), limits = refusal(lambda: qtorch.train(f"resume={folder}", *IBM, "backend.max_seconds=0"))
    qtorch.train(f"resume={folder}", *IBM, *([] if old_config else limits))
    assert len(cloud.jobs) == 4 + rest == jobs


def test_saved_limits_do_not_reach_hardware_unseen(cloud, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpointing, "SAVE_SECONDS", 0)
    folder = tmp_path / "run"
    cloud.fault = lambda method, path: 403 if method == "POST" and cloud.jobs else None
    with pytest.raises(ServiceError):
        qtorch.train(*VQE, *IBM, "backend.max_seconds=9000", folder=folder)
    with pytest.raises(ValueError, match="Give the backend all the settings"):
        qtorch.train(f"resume={folder}", *IBM)


def test_a_prediction_is_refused_as_a_whole_and_never_uses_saved_limits(cloud, tmp_path):
    fake = ["backend=ibm_fake", "backend.name=ibm_manila", "backend.shots=8", "backend.max_seconds=9000"]
    folder = qtorch.train(*TINY, *fake, data=ARRAYS, folder=tmp_path / "run").folder
    rows = np.zeros((5000, 2))
    with pytest.raises(ValueError, match="Name the whole backend"):
        qtorch.Run(folder, overrides=["backend.fake=false"]).predict(rows)
    hardware = ["backend=ibm", "backend.shots=1"]
    foreseen, limits = refusal(
        lambda: qtorch.Run(folder, overrides=[*hardware, "backend.max_seconds=4"]).predict(rows)
    )
    assert not cloud.jobs
    assert len(qtorch.Run(folder, overrides=[*hardware, *limits]).predict(rows)) == 5000
    assert submitted(cloud) == foreseen
