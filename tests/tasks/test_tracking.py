import json

import pandas as pd
import pytest
from hydra.utils import instantiate

from qtorch.cli.checkpoint import load_run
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
