import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pandas as pd
import psutil
import pytest
import torch

from qtorch.data.batches import Batches
from qtorch.data.tracking import trackml
from tests.training.shared import CIRCUIT, GRAPHS, SHORT, TRAIN_SCRIPT, assert_same_run

PRECISE = ("+trainer.precision=64", "optimizer=sgd")  # Its steps are proportional to the gradient.
# Batches of 15 rows, and 107 test rows: neither divides between two processes.
UNEVEN = (*CIRCUIT, "data.test_size=107", *PRECISE, "trainer.max_steps=30")
SABOTAGE = """
import os, pathlib, signal, lightning
from qtorch.training import checkpointing

class Sabotage(lightning.Callback):
    def setup(self, *_, **__):
        checkpointing.SAVE_SECONDS, checkpointing.SAVING_SHARE = 0, float("inf")

    def on_train_start(self, trainer, _):
        trainer.callbacks[0]._checkpointer._due = 0

    def on_train_batch_end(self, trainer, *_):
        if trainer.global_rank == 1 and trainer.global_step == 4 and (flag := pathlib.Path("kill")).exists():
            flag.unlink()
            os.kill(os.getpid(), signal.SIGKILL)
"""


def workers():
    return [child for child in psutil.Process().children() if "--multiprocessing-fork" in child.cmdline()]


def assert_close_runs(folder, reference):
    def read(reader, name):
        return [reader(Path(each) / name) for each in (folder, reference)]

    torch.testing.assert_close(
        *read(lambda path: torch.load(path)["state_dict"], "model.ckpt"), rtol=0, atol=1e-10
    )
    for name in ("predictions.csv", "logs/metrics.csv"):
        pd.testing.assert_frame_equal(*read(pd.read_csv, name), rtol=0, atol=1e-6)
    metrics, expected = read(lambda path: json.loads(path.read_text()), "metrics.json")
    assert metrics == pytest.approx(expected, abs=1e-6)


def test_torchrun_gives_the_result_of_one_process_in_one_folder(qtorch):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    command = [sys.executable, *launcher, f"--master-port={port}", TRAIN_SCRIPT, *UNEVEN, "trainer=ddp"]
    loopback = os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    finished = subprocess.run(command, env=loopback, capture_output=True, text=True, timeout=600)
    assert finished.returncode == 0, finished.stderr
    assert finished.stdout.count("Training: 60 examples") == 1
    (run,) = Path().glob("runs/*/*")
    qtorch(*UNEVEN, "hydra.run.dir=alone")
    assert_close_runs(run, "alone")
    assert len(pd.read_csv(run / "predictions.csv")) == 107


def test_unequal_graphs_are_joined_and_a_run_that_loses_a_process_resumes(qtorch, monkeypatch, capfd):
    Path("sabotage.py").write_text(SABOTAGE)
    monkeypatch.syspath_prepend(Path.cwd())
    arguments = (*GRAPHS, *PRECISE, "trainer=ddp", "+trainer.callbacks.kill._target_=sabotage.Sabotage")
    qtorch(*arguments, "hydra.run.dir=whole")
    with monkeypatch.context() as patch:  # The joined batches have three events and two.
        patch.setattr(trackml, "Batches", lambda count, _, *rest: Batches(count, 3, *rest))
        qtorch(*GRAPHS, *PRECISE, "hydra.run.dir=alone")
    assert_close_runs("whole", "alone")
    Path("kill").touch()
    with pytest.raises(SystemExit, match="Process 1 of this run has stopped"):
        qtorch(*arguments, "hydra.run.dir=run")
    qtorch("resume=run", "trust=true")
    assert "Resuming after step" in capfd.readouterr().out
    assert_same_run("run", "whole")
    assert not workers()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        *(((*CIRCUIT, f"optimizer={name}"), "cannot run distributed") for name in ("qng", "spsa", "cobyla")),
        *(((f"model={name}",), "cannot run distributed") for name in ("qsvm", "vqe", "adapt_vqe", "rl_vqe")),
        ((*SHORT, "trainer.num_nodes=2"), "with torchrun or srun"),
        ((*SHORT, "trainer.strategy=ddp_spawn"), "trainer.strategy=ddp"),
        ((*SHORT, "trainer.devices=0"), "devices"),
    ],
)
def test_what_cannot_run_distributed_says_so(qtorch, arguments, cause):
    with pytest.raises(SystemExit, match=cause):
        qtorch(*arguments, "trainer=ddp")
    assert not list(Path().iterdir())
