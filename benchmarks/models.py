"""Time every model through train, predict and the Python API, at its usual size and at ten times that.

usage: python -m benchmarks.models [NAME ...] [--steps N] [--profile]

Each measurement is a forked process with the libraries loaded, so it leaves out the start-up. Training is cut
to a fixed number of steps: reading, testing, writing and drawing are what grows. The data is generated.
"""

import argparse
import cProfile
import logging
import os
import pstats
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from resource import RUSAGE_SELF, getrusage
from typing import NamedTuple

import h5py
import numpy as np
import pandas as pd
import psutil
import torch

import qtorch.runs.pipeline
import qtorch.tasks.classification
import qtorch.tasks.tracking
from qtorch.cli import simulate
from qtorch.cli.checkpoint import load_run
from qtorch.data import TrackMLData
from qtorch.data.event_files import find_events, read_event
from qtorch.data.toys import toy_jets
from qtorch.data.tracking.barrel_simulation import simulate_events
from qtorch.models import GAN, Classifier
from qtorch.models.reconstruction import reconstruct

ROWS, IMAGES, JETS, GRAPHS, EVENTS = 20_000, 2_000, 10_000, 20, 3


def write_table(path: Path, scale: int) -> None:
    rng = np.random.default_rng(0)
    label = rng.integers(2, size=ROWS * scale)
    features = rng.normal(size=(len(label), 12)) + label[:, None] * rng.random(12)
    pd.DataFrame(features).add_prefix("x").assign(kind=label).round(5).to_csv(path, index=False)


def write_images(path: Path, scale: int) -> None:
    rng = np.random.default_rng(0)
    label = rng.integers(2, size=(IMAGES * scale, 1))
    with h5py.File(path, "w") as file:
        file["features"] = rng.random((len(label), 1, 32, 32), np.float32) ** (3 + label[:, :, None, None])
        file["targets"] = label


def write_jets(path: Path, scale: int) -> None:
    np.savez(path, **toy_jets(JETS * scale))


def write_graphs(path: Path, scale: int) -> None:
    path.mkdir()
    for number, graph in enumerate(simulate_events(GRAPHS * scale, seed=0)):
        (inner, outer), edges = graph.edges, np.arange(graph.edges.shape[1])
        ends = {"Ro_rows": inner, "Ro_cols": edges, "Ri_rows": outer, "Ri_cols": edges}
        np.savez(path / f"event{number}.npz", X=graph.hits / (1000, np.pi, 1000), y=graph.labels, **ends)


def write_events(path: Path, scale: int) -> None:
    parser = argparse.ArgumentParser()
    simulate.add_arguments(parser)
    simulate.run(parser.parse_args([str(path), "--events", str(EVENTS * scale)]))


class Case(NamedTuple):
    overrides: str
    file: str | None = None
    tenfold: str = ""
    """For a solver, the overrides of a job about ten times as large"""


WRITERS = {
    "table.csv": write_table,
    "images.h5": write_images,
    "jets.npz": write_jets,
    "graphs": write_graphs,
    "events": write_events,
}
CASES = {
    **{
        name: Case(f"model={name} data=table data.label=kind", "table.csv")
        for name in ("vqc_angle", "vqc_amplitude", "qsvm", "dnn", "qae", "one_class_qsvm", "ae")
    },
    **{
        name: Case(f"model={name} data.target=x0 data.exclude=[kind]", "table.csv")
        for name in ("vqr", "dnn_regressor")
    },
    **{name: Case(f"model={name} data.exclude=[kind]", "table.csv") for name in ("qgan", "gan")},
    **{name: Case(f"model={name}", "jets.npz") for name in ("particle_vqc", "qcgnn", "deep_sets")},
    **{name: Case(f"model={name} data=pileup_images", "images.h5") for name in ("qcnn", "cnn")},
    **{name: Case(f"model={name}", "graphs") for name in ("qgnn", "gnn", "ttn")},
    "tracking_full": Case("experiment=tracking_full", "events"),
    "vqe": Case("model=vqe system.states=3", tenfold="system.states=30"),
    "adapt_vqe": Case(
        "model=adapt_vqe system.nucleus=20Ne model.max_layers=100", tenfold="system.nucleus=24Ne"
    ),
    "rl_vqe": Case("model=rl_vqe model.episodes=10", tenfold="model.episodes=100"),
}


def run_training(overrides: list[str], folder: Path) -> None:
    qtorch.train("trainer.enable_progress_bar=false", *overrides, folder=folder)


def predict(run: Path, source: Path, output: Path) -> None:
    qtorch.Run(run).predict(source, output)


@torch.no_grad()
def call_model(run: Path, source: Path) -> None:
    model, data = load_run(run)
    if isinstance(data, TrackMLData) and (events := find_events(source)):
        for files in events:
            reconstruct(model, data, read_event(files))
    elif isinstance(data, TrackMLData):
        for graph in data.read(source):
            model(data.features(graph))
    elif isinstance(model, Classifier):
        model.probabilities(data.open(source))
    elif isinstance(model, GAN):
        qtorch.Run(run).sample(len(pd.read_csv(source, usecols=[0])))
    else:
        qtorch.Run(run).predict(pd.read_csv(source))


def measured(job: Callable[[], None], profile: bool) -> str:
    before, start = psutil.Process().memory_info().rss, time.perf_counter()
    if profile:
        with cProfile.Profile() as profiler:
            job()
        pstats.Stats(profiler).sort_stats("cumulative").print_stats("qtorch", 22)
    else:
        job()
    added = getrusage(RUSAGE_SELF).ru_maxrss * 1024 - before
    return f"{time.perf_counter() - start:.1f} s, {added / 1e6:.0f} MB"


def in_fork(job: Callable[[], None], profile: bool = False) -> str:
    with ProcessPoolExecutor(1, get_context("fork")) as pool:
        return pool.submit(measured, job, profile).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(CASES))
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--profile", action="store_true")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.names:
            for scale in (1, 10):
                case, run = CASES[name], Path(scratch, f"{name}{scale}")
                os.environ["XDG_CACHE_HOME"] = f"{run}-cache"
                overrides = f"{case.overrides} {case.tenfold * (scale > 1)}".split()
                jobs = {}
                if case.file:
                    source = Path(scratch, f"{scale}{case.file}")
                    if not source.exists():
                        in_fork(partial(WRITERS[case.file], source, scale))
                    overrides += [f"data.path={source}", f"trainer.max_steps={arguments.steps}"]
                    jobs["predict"] = partial(predict, run, source, run.with_suffix(".csv"))
                    jobs["Python"] = partial(call_model, run, source)
                jobs = {"train": partial(run_training, overrides, run), **jobs}
                results = [
                    f"{what} {in_fork(job, arguments.profile and scale > 1)}" for what, job in jobs.items()
                ]
                print(f"{name} x{scale}:", " | ".join(results), flush=True)


if __name__ == "__main__":
    main()
