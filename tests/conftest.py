import gc
import os
import signal
from pathlib import Path

import numpy as np
import pytest
from hydra import compose, initialize_config_module


def pytest_configure():
    """Tests press Ctrl-C, which a shell's background job would otherwise ignore."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_finish():
    """Spares the garbage collector the millions of objects that the imported libraries hold."""
    gc.freeze()
    gc.set_threshold(20_000, 20, 20)


@pytest.fixture(scope="session", autouse=True)
def no_pdfs():
    """A run's figures are drawn for its page. Drawing them again as PDFs is slow, and has its own tests."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("qtorch.runs.results.write_pdf", lambda *_: None)
        yield


@pytest.fixture
def no_figures(monkeypatch):
    """For tests of a run that do not look at its report, which would take most of the time."""
    monkeypatch.setattr("qtorch.tasks.Outcome.sections", lambda _: [])


@pytest.fixture(scope="session")
def simulation_run(tmp_path_factory):
    """The folder of a shortened default run: the quantum model on generated events."""
    from tests.running import train

    folder = tmp_path_factory.mktemp("run")
    train("data.simulated_events=20", "trainer.max_steps=150", folder=folder)
    return folder


@pytest.fixture(autouse=True)
def receipts(tmp_path_factory, monkeypatch):
    """Keeps the receipts of the tests' predictions out of the user's cache."""
    folder = tmp_path_factory.getbasetemp() / "receipts"
    monkeypatch.setattr("qtorch.runs.run_folder.receipts_folder", lambda: folder)


@pytest.fixture(scope="session")
def real_data():
    """The folder of public data sets that QTORCH_TEST_DATA names."""
    folder = os.environ.get("QTORCH_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("QTORCH_TEST_DATA does not name a folder of real data")
    return Path(folder)


@pytest.fixture(scope="session")
def events():
    """Six simulated whole-event graphs."""
    from qtorch.data.tracking.barrel_simulation import simulate_events

    return simulate_events(6, seed=1)


@pytest.fixture(scope="session")
def write_graph():
    """Saves a graph in the HEP.TrkX format. Keyword arguments replace arrays, and None drops one."""

    def write(path, graph, phi_sectors=1, **changes):
        arrays = {"X": (graph.hits / (1000, np.pi / phi_sectors, 1000)).astype("f4"), "y": graph.labels}
        for side, ends in zip(("Ro", "Ri"), graph.edges, strict=True):
            order = np.argsort(ends)  # As in the published files, entries go by hit and not by edge.
            arrays |= {f"{side}_rows": ends[order], f"{side}_cols": order}
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as stream:
            np.savez(stream, **{key: array for key, array in (arrays | changes).items() if array is not None})
        return path

    return write


@pytest.fixture(scope="session")
def graph_folder(tmp_path_factory, events, write_graph):
    """The simulated events as files. Tests must not change it."""
    folder = tmp_path_factory.mktemp("graphs")
    for number, event in enumerate(events):
        write_graph(folder / f"event{number}_g000.npz", event)
    return folder


@pytest.fixture(scope="session")
def configure():
    """Composes the training config from command-line overrides."""

    def build(*overrides):
        with initialize_config_module("qtorch.conf", version_base="1.3"):
            return compose("train", ["trainer.enable_progress_bar=false", *overrides])

    return build


@pytest.fixture
def frame():
    """A table of 200 rows: a text column, two features and the label `kind`."""
    import pandas as pd

    rng = np.random.default_rng(0)
    kind = rng.permutation(200) % 2
    features = {"pt": 40 + 10 * (rng.normal(size=200) + 2 * kind), "eta": rng.normal(size=200)}
    return pd.DataFrame({"name": [f"jet{row}" for row in range(200)], **features, "kind": kind}).round(4)
