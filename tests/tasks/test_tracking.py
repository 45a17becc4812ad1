import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from hydra.utils import instantiate

import qtorch
from qtorch.cli.checkpoint import load_run
from qtorch.data import TrackMLData
from qtorch.models.reconstruction import judge_graph, score_edges
from tests.running import train


def test_a_run_reports_its_tracks(simulation_run):
    metrics = json.loads((simulation_run / "metrics.json").read_text())
    tracks = pd.read_csv(simulation_run / "test_tracks.csv")
    assert list(tracks) == ["event", "track", "hits", "pt", "eta", "phi", "charge", "z0", "fake"]
    assert metrics["test/track_fake_rate"] == pytest.approx(tracks.fake[tracks.pt > 1].mean())
    assert metrics["test/track_efficiency"] > 0.97


@pytest.mark.parametrize(
    ("choices", "parameters"),
    [
        (["experiment=tracking_2020"], 11),
        (["experiment=tracking_2021"], 221),
        (["experiment=tracking_heptrkx"], 26_049),
        (["experiment=tracking_2021", "model=published/hybrid_twin"], 189),
    ],
)
def test_a_published_model_trains_and_loads(tmp_path, choices, parameters):
    metrics = train(*choices, "data.simulated_events=3", "trainer.max_steps=2", folder=tmp_path)
    model, data = load_run(tmp_path)
    data.setup()
    scores = model(data.features(data.test_graphs[0])).detach()
    assert metrics["parameters"] == parameters
    assert list(scores) == pytest.approx(list(pd.read_csv(tmp_path / "predictions.csv").score[: len(scores)]))


@pytest.mark.parametrize(
    ("name", "parameters"),
    [("hybrid_circuit19", 261), ("hybrid_mps", 188), ("hybrid_ttn", 188)],
)
def test_the_other_published_models_have_their_sizes(configure, name, parameters):
    model = instantiate(configure(f"model=published/{name}").model, _convert_="all")
    assert sum(parameter.numel() for parameter in model.parameters()) == parameters


def test_the_2020_study_is_reproduced(real_data, tmp_path):
    metrics = train("experiment=tracking_2020", f"data.path='{real_data}/trackml/sectors'", folder=tmp_path)
    assert metrics["test/auc"] == pytest.approx(0.62, abs=0.02)


def geometric(graph, **changes):
    """What qtorch needs of a PyTorch Geometric `Data` object. Every other edge points inwards."""
    edges = torch.tensor(graph.edges)
    edges[:, ::2] = edges[:, ::2].flip(0)
    x = torch.tensor(np.c_[graph.hits / (1000, np.pi, 1000), graph.hits[:, 0]])
    return SimpleNamespace(**{"x": x, "edge_index": edges, "y": torch.tensor(graph.labels) > 0} | changes)


def test_a_geometric_data_object_is_a_hit_graph(simulation_run, events):
    run, graph = qtorch.Run(simulation_run), events[0]
    scores = score_edges(run.model, run.data, [graph])
    torch.testing.assert_close(score_edges(run.model, run.data, [geometric(graph)]), scores)
    table = run.predict([geometric(graph), geometric(graph, y=None)])
    np.testing.assert_allclose(table.score, scores.repeat(2), atol=1e-6)
    assert list(run.predict(geometric(graph)).label) == list(graph.labels)
    assert judge_graph(geometric(graph), scores.numpy(), 3).score == pytest.approx(
        judge_graph(graph, scores.numpy(), 3).score
    )


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda graph: {"x": None}, "needs both"),
        (lambda graph: {"x": graph.hits}, "r / 1000 mm"),
        (lambda graph: {"edge_index": graph.edges.T}, r"shape \(2, edges\)"),
        (lambda graph: {"edge_index": np.hstack([graph.edges, graph.edges[::-1]])}, "both directions"),
    ],
)
def test_a_faulty_geometric_object_says_why(events, change, cause):
    with pytest.raises(ValueError, match=cause):
        TrackMLData().features(geometric(events[0], **change(events[0])))


def test_a_report_on_real_events_is_not_titled_generated(real_data, tmp_path):
    test_path = f"data.test_path='{real_data}/trackml/graphs/event000001060_g000.npz'"
    train("model=gnn", "data.simulated_events=2", "trainer.max_steps=1", test_path, folder=tmp_path)
    assert (
        "<title>Tracking: gnn on trackml, trained on a simulation" in (tmp_path / "report.html").read_text()
    )
