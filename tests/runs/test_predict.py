import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

import qtorch
from qtorch.cli.simulate import write_events
from qtorch.data import HitGraph
from qtorch.data.tracking.barrel_simulation import simulate_events
from qtorch.metrics import BinaryScores
from tests.running import predict, train


def test_unlabelled_files_get_the_scores_of_the_run(simulation_run, write_graph, tmp_path):
    test_events = simulate_events(20, seed=0)[-3:]
    for event in test_events:
        write_graph(tmp_path / f"{event.name}.npz", event, y=None)
    write_graph(tmp_path / "empty.npz", HitGraph("", np.empty((0, 3)), np.empty((2, 0), int), None))
    predict(simulation_run, tmp_path, tmp_path / "new" / "scores.csv")
    table = pd.read_csv(tmp_path / "new" / "scores.csv")
    assert list(table) == ["file", "edge", "inner_hit", "outer_hit", "prediction", "score"]
    np.testing.assert_array_equal(
        table[["inner_hit", "outer_hit"]].T, np.hstack([e.edges for e in test_events])
    )
    np.testing.assert_allclose(table.score, pd.read_csv(simulation_run / "predictions.csv").score, atol=1e-2)


@pytest.mark.parametrize(("folder", "sectors"), [("graphs", []), ("sectors", ["data.phi_sectors=8"])])
def test_the_simulation_teaches_real_tracking(simulation_run, real_data, tmp_path, folder, sectors):
    predict(simulation_run, real_data / "trackml" / folder, tmp_path / "scores.csv", overrides=sectors)
    table = pd.read_csv(tmp_path / "scores.csv")
    assert table.file.is_monotonic_increasing
    assert (
        BinaryScores(torch.tensor(table.score.to_numpy()), torch.tensor(table.label.to_numpy())).auc() > 0.99
    )


def test_results_and_inputs_are_not_overwritten(simulation_run, graph_folder):
    for output in (simulation_run / "predictions.csv", graph_folder / "event0_g000.npz", graph_folder):
        with pytest.raises(ValueError, match="Name a new file"):
            predict(simulation_run, graph_folder, output)


@pytest.fixture(scope="module")
def raw_events(tmp_path_factory):
    folder = tmp_path_factory.mktemp("raw")
    write_events(folder, 2, collisions=40)
    return folder


@pytest.fixture(scope="module")
def full_run(tmp_path_factory, raw_events):
    folder = tmp_path_factory.mktemp("full")
    quick = ("trainer.max_steps=120", "data.wedges=8")
    write_events(events := tmp_path_factory.mktemp("training"), 3, seed=0, collisions=40)
    places = (f"data.path='{events}'", f"data.test_path='{raw_events}'", f"data.cache='{folder}/cache'")
    train("experiment=tracking_full", *quick, *places, folder=folder)
    return folder


def rates(tracks, fitted, folder, name):
    """Efficiency, fake rate and TrackML score by their definitions, from the files alone."""
    hits, truth, particles = (
        pd.read_csv(next(folder.glob(f"{name}-{kind}.csv*"))) for kind in ("hits", "truth", "particles")
    )
    hits = hits.merge(truth).merge(tracks).assign(layer=lambda table: 100 * table.volume_id + table.layer_id)
    shared = hits.groupby(["track_id", "particle_id"]).hit_id.transform("size")
    sizes = [hits.groupby(key).hit_id.transform("size") for key in ("track_id", "particle_id")]
    matched = hits[(2 * shared > np.maximum(*sizes)) & (hits.particle_id > 0)]
    layers = particles.particle_id.map(hits.groupby("particle_id").layer.nunique())
    wanted = particles.particle_id[(np.hypot(particles.px, particles.py) > 1) & (layers >= 5)]
    fake = ~fitted.track_id[fitted.pt > 1].isin(matched.track_id)
    return wanted.isin(matched.particle_id), fake, matched.weight.sum() / hits.weight.sum()


def test_tracks_from_hits_alone_give_the_metrics_of_the_run(full_run, raw_events, tmp_path):
    for file in raw_events.glob("*-hits.csv"):
        shutil.copy(file, tmp_path)
    (tmp_path / "event000000000-truth.csv").write_text("never opened")
    for _ in range(2):  # Earlier tracks may be replaced.
        predict(full_run, tmp_path, tmp_path / "tracks.csv")
    tracks, fitted = (pd.read_csv(tmp_path / name) for name in ("tracks.csv", "tracks_parameters.csv"))
    assert list(tracks) == ["event_id", "hit_id", "track_id"]
    results = [
        rates(tracks[tracks.event_id == i], fitted[fitted.event_id == i], raw_events, f"event00000000{i}")
        for i in range(2)
    ]
    found, fake, scores = zip(*results, strict=True)
    metrics = json.loads((full_run / "metrics.json").read_text())
    assert metrics["test/track_efficiency"] == pytest.approx(pd.concat(found).mean())
    assert metrics["test/track_fake_rate"] == pytest.approx(pd.concat(fake).mean())
    assert metrics["test/trackml_score"] == pytest.approx(np.mean(scores))
    assert metrics["test/track_efficiency"] > 0.9
    assert metrics["test/graph_efficiency"] > 0.8
    assert json.loads((full_run / "run.json").read_text())["data_description"].count("GENERATED") == 3


def test_a_whole_real_event_is_reconstructed(full_run, real_data, tmp_path):
    folder = real_data / "trackml" / "whole"
    predict(full_run, folder, tmp_path / "tracks.csv")
    hits, truth, particles = (
        pd.read_csv(*folder.glob(f"*-{kind}.*")) for kind in ("hits", "pixeltruth", "particles")
    )
    hits = truth.merge(hits).merge(pd.read_csv(tmp_path / "tracks.csv"))
    shared = hits.groupby(["track_id", "particle_id"]).hit_id.transform("size")
    sizes = [hits.groupby(key).hit_id.transform("size") for key in ("track_id", "particle_id")]
    matched = hits[2 * shared > np.maximum(*sizes)]
    layers = hits.drop_duplicates(["particle_id", "volume_id", "layer_id"]).particle_id.value_counts()
    particles = particles[particles.particle_id.map(layers) >= 3]
    found, pt = particles.particle_id.isin(matched.particle_id), np.hypot(particles.px, particles.py)
    assert found[pt > 0.9].mean() > 0.97
    assert found[(pt > 0.9) & (abs(particles.pz) > np.sinh(2) * pt)].mean() > 0.97
    assert found[pt > 0.2].mean() > 0.93
    assert hits.track_id[sizes[0] >= 3].drop_duplicates().isin(matched.track_id).mean() > 0.98


def test_an_event_without_hits_is_refused(full_run, tmp_path):
    (tmp_path / "hits.csv").write_text("hit_id,x,y,z,volume_id,layer_id\n")
    with pytest.raises(ValueError, match=r"hits\.csv has no rows"):
        predict(full_run, tmp_path, tmp_path / "tracks.csv")


def test_other_files_are_not_replaced_by_the_parameters(full_run, raw_events, tmp_path):
    (tmp_path / "tracks_parameters.csv").write_text("my,own\n")
    with pytest.raises(ValueError, match=r"tracks_parameters\.csv is"):
        predict(full_run, raw_events, tmp_path / "tracks.csv")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["my,own\n"]


def test_real_tracks_are_followed_into_the_endcaps(full_run, real_data, tmp_path):
    folder = real_data / "trackml" / "raw-small"
    predict(full_run, folder, tmp_path / "tracks.csv")
    hits, truth = (pd.read_csv(*folder.glob(f"*-{kind}.csv.gz")) for kind in ("hits", "truth"))
    hits = pd.read_csv(tmp_path / "tracks.csv").merge(hits).merge(truth)
    in_barrel = hits.volume_id.isin([8, 13, 17])
    owner = hits[in_barrel].groupby("track_id").particle_id.agg(lambda ids: ids.mode()[0])
    joined = hits[~in_barrel & hits.track_id.isin(owner.index)]
    assert len(joined) > 20
    assert (joined.particle_id.to_numpy() == owner[joined.track_id].to_numpy()).mean() > 0.9


@pytest.mark.parametrize("barrel", [True, False])
def test_endcap_hits_off_every_track_stand_alone(full_run, raw_events, tmp_path, barrel):
    hits = pd.read_csv(raw_events / "event000000000-hits.csv")
    endcap = hits.head(50).assign(hit_id=np.arange(50) + 10**6, volume_id=9, z=1500.0)
    hits = pd.concat([endcap, *[hits] * barrel])
    hits.to_csv(tmp_path / "event000000042-hits.csv.gz", index=False)
    predict(full_run, tmp_path / "event000000042-hits.csv.gz", tmp_path / "tracks.csv")
    tracks = pd.read_csv(tmp_path / "tracks.csv")
    assert (list(tracks.hit_id), set(tracks.event_id)) == (list(hits.hit_id), {42})
    sizes = tracks.track_id.map(tracks.track_id.value_counts())
    assert (sizes[:50] == 1).all()
    assert (sizes > 1).any() == barrel


def test_a_model_of_cleaned_graphs_refuses_raw_hits(simulation_run, raw_events, tmp_path):
    with pytest.raises(ValueError, match="experiment=tracking_full"):
        predict(simulation_run, raw_events, tmp_path / "tracks.csv")


def test_two_events_cannot_share_an_id(full_run, raw_events, tmp_path):
    for name in ("a7-hits.csv", "b007-hits.csv"):
        shutil.copy(raw_events / "event000000000-hits.csv", tmp_path / name)
    with pytest.raises(ValueError, match="share event_id 7"):
        predict(full_run, tmp_path, tmp_path / "tracks.csv")


def test_the_simulation_teaches_tracking_in_a_real_raw_event(full_run, real_data, tmp_path):
    folder = real_data / "trackml" / "raw"
    predict(full_run, folder, tmp_path / "tracks.csv")
    tables = (pd.read_csv(tmp_path / name) for name in ("tracks.csv", "tracks_parameters.csv"))
    found, fake, _ = rates(*tables, folder, "event000001000")
    assert found.mean() >= 0.85
    assert fake.mean() < 0.1


@pytest.mark.parametrize("edit", [{"my_notes": "checked"}, {"label": 1}, {"prediction": 0}], ids=min)
def test_predictions_that_someone_has_edited_are_kept(simulation_run, graph_folder, tmp_path, edit):
    output = tmp_path / "scores.csv"
    predict(simulation_run, graph_folder, output).assign(**edit).to_csv(output, index=False)
    edited = output.read_bytes()
    with pytest.raises(ValueError, match="not an unchanged output"):
        predict(simulation_run, graph_folder, output)
    assert output.read_bytes() == edited
    qtorch.Run(simulation_run).predict(graph_folder, output, overwrite=True)
    assert output.read_bytes() != edited


@pytest.mark.parametrize("name", ["scores.csv", "scores.parquet"])
def test_earlier_predictions_are_replaced_unless_a_column_is_lost(
    simulation_run, events, write_graph, tmp_path, name
):
    labelled = write_graph(tmp_path / "labelled.npz", events[0])
    for _ in range(2):
        table = predict(simulation_run, labelled, tmp_path / name)
    with pytest.raises(ValueError, match="would lose its column 'label'"):
        predict(simulation_run, write_graph(tmp_path / "new.npz", events[0], y=None), tmp_path / name)
    read = pd.read_csv if name.endswith("csv") else pd.read_parquet
    pd.testing.assert_frame_equal(read(tmp_path / name), table, check_dtype=False)


@pytest.mark.parametrize("scale", [(0.1, 1, 0.1), (1, 1, 1000)])
def test_a_graph_in_other_units_is_named(simulation_run, events, write_graph, tmp_path, caplog, scale):
    write_graph(tmp_path / "usual.npz", events[0])
    qtorch.Run(simulation_run).predict(tmp_path)
    assert "units" not in caplog.text
    write_graph(tmp_path / "wrong.npz", replace(events[1], hits=events[1].hits * scale))
    qtorch.Run(simulation_run).predict(tmp_path)
    assert "wrong.npz: The input is far outside the range of training" in caplog.text


def test_a_graph_with_reversed_edges_is_refused(simulation_run, events, write_graph, tmp_path):
    write_graph(tmp_path / "reversed.npz", replace(events[0], edges=events[0].edges[::-1]))
    with pytest.raises(ValueError, match="does not lead outwards"):
        qtorch.Run(simulation_run).predict(tmp_path)


def test_training_events_give_no_auc(simulation_run, write_graph, tmp_path, caplog):
    caplog.set_level("INFO")
    first, *_, last = simulate_events(20, seed=0)
    qtorch.Run(simulation_run).predict(write_graph(tmp_path / f"{first.name}.npz", first))
    assert "AUC" not in caplog.text
    qtorch.Run(simulation_run).predict(write_graph(tmp_path / f"{last.name}.npz", last).parent)
    assert f"the {len(last.labels):,} edges, of" in caplog.text
