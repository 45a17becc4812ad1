import json
import subprocess
import sys
from pathlib import Path

import pytest
import threadpoolctl
import torch

from qtorch.cli.fit import _job_cores
from qtorch.cli.main import main
from qtorch.training.placement import Placement, launched_placement, limited_threads, thread_share
from tests.training.shared import SHORT, TRAIN_SCRIPT

DDP = {"devices": "auto", "strategy": "ddp"}
SLURM = {"SLURM_PROCID": 5, "SLURM_NTASKS": 8, "SLURM_NNODES": 2, "SLURM_LOCALID": 1}
TORCHRUN = {"TORCHELASTIC_RUN_ID": "x", "RANK": 3, "WORLD_SIZE": 4, "LOCAL_WORLD_SIZE": 2, "LOCAL_RANK": 1}


@pytest.fixture
def environment(monkeypatch):
    def update(variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))

    return update


def test_the_launcher_gives_the_place(environment):
    assert launched_placement(DDP) is None
    environment(SLURM)
    assert launched_placement(DDP) == Placement(rank=5, world=8, per_node=4, local_rank=1)
    assert launched_placement({"devices": 1}) is None
    environment(TORCHRUN)
    assert launched_placement(DDP) == Placement(rank=3, world=4, per_node=2, local_rank=1)
    with pytest.raises(ValueError, match="add trainer=ddp"):
        launched_placement({"devices": 1})


@pytest.mark.parametrize("name", ["bash", "interactive"])
def test_an_interactive_slurm_shell_waits_for_no_other_task(environment, name):
    environment(SLURM | {"SLURM_JOB_NAME": name})
    assert launched_placement(DDP) is None


@pytest.mark.parametrize(
    ("launcher", "variables", "threads", "per_node", "expected"),
    [
        ({}, {}, 16, 1, 16),
        ({}, {}, 16, 3, 5),
        ({}, {}, 4, 2, 2),
        ({"n_jobs": 4}, {}, 16, 1, 4),
        ({"n_jobs": 4}, {}, 16, 2, 2),
        ({"n_jobs": 32}, {}, 16, 1, 1),
        ({"cpus_per_task": None}, {}, 16, 1, 1),
        ({"cpus_per_task": 3}, {}, 16, 1, 3),
        ({}, TORCHRUN, 1, 2, 8),
        ({}, TORCHRUN, 3, 2, 3),
        ({}, SLURM, 16, 4, 4),
        ({}, SLURM | {"SLURM_CPUS_PER_TASK": 6}, 16, 4, 6),
    ],
)
def test_sixteen_cores_are_shared(monkeypatch, environment, launcher, variables, threads, per_node, expected):
    environment(variables)
    monkeypatch.setattr("joblib.cpu_count", lambda: 16)
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    assert thread_share(per_node, bool(variables), _job_cores(launcher)) == expected


def test_the_limit_reaches_torch_and_blas():
    with limited_threads(2), threadpoolctl.threadpool_limits(2, "blas"):
        with limited_threads(1):
            pools = [pool for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "blas"]
            assert {torch.get_num_threads(), *(pool["num_threads"] for pool in pools)} == {1}
        assert torch.get_num_threads() == 2


@pytest.mark.parametrize("launcher", [["joblib", "hydra.launcher.n_jobs=2"], ["submitit_local"]], ids=min)
def test_a_parallel_sweep_gives_the_runs_of_a_serial_one(qtorch, monkeypatch, capsys, launcher):
    pytest.importorskip(f"hydra_plugins.hydra_{launcher[0].removesuffix('_local')}_launcher")
    sweep = [
        "-m",
        *SHORT,
        "seed=0,1",
        "hydra.sweep.dir=sweep",
        f"hydra/launcher={launcher[0]}",
        *launcher[1:],
    ]
    subprocess.run([sys.executable, TRAIN_SCRIPT, *sweep], check=True, timeout=600)
    qtorch(*SHORT, "seed=1", "threads=1", "hydra.run.dir=alone")
    first, second, alone = (
        json.loads(Path(run, "metrics.json").read_text()) for run in ("sweep/0", "sweep/1", "alone")
    )
    assert first != second == pytest.approx(alone)
    monkeypatch.setattr(sys, "argv", ["qtorch", "compare", "sweep"])
    main()
    assert "±" in capsys.readouterr().out


def test_a_launcher_names_every_failed_run(qtorch, capsys):
    pytest.importorskip("hydra_plugins.hydra_joblib_launcher")
    with pytest.raises(SystemExit, match="not 'a'"):
        qtorch("-m", *SHORT, "optimizer.lr=a,b", "hydra/launcher=joblib", "hydra.launcher.n_jobs=1")
    assert "In run #1: optimizer.lr must be a number, not 'b'" in capsys.readouterr().err
