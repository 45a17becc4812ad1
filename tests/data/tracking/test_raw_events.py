import gzip
import os
import shutil
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.spatial import KDTree

from qtorch.cli.main import main
from qtorch.cli.simulate import write_events
from qtorch.data import TrackMLData
from qtorch.data.event_files import find_events, read_event
from qtorch.data.event_simulation import simulate_event
from qtorch.data.raw_event import to_event
from qtorch.data.tracking import graph_cache
from qtorch.data.tracking.graph_building import GraphCuts, build_graph, count_segments, split_sectors
from qtorch.data.tracking.graph_cache import GraphCache
from qtorch.data.tracking.graph_files import read_graphs
from qtorch.physics.tracking.detector import find_surfaces

NAME = "event000000000"


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("raw")
    write_events(folder, 3, seed=0, collisions=5)
    return folder


@pytest.fixture
def folder(written, tmp_path):
    """A copy of the first event, which a test may change."""
    for file in written.glob(f"{NAME}*"):
        shutil.copy(file, tmp_path)
    return tmp_path


def read(path):
    (files,) = find_events(path)
    return read_event(files, truth=True)


def rewrite(folder, kind, change):
    path = folder / f"{NAME}-{kind}.csv"
    change(pd.read_csv(path)).to_csv(path, index=False)


def test_written_events_are_those_simulated(folder):
    event, simulated = read(folder), to_event("", simulate_event(0, 0, collisions=5))
    np.testing.assert_allclose(event.hits, simulated.hits, atol=1e-4)
    np.testing.assert_array_equal(event.truth.particles, simulated.truth.particles)
    assert event.truth.weights.sum() == pytest.approx(1)


@pytest.mark.parametrize("ending", ["", "-hits.csv", "-truth.csv"])
def test_a_file_or_a_stem_names_its_event(written, ending):
    assert [files.name for files in find_events(written / f"{NAME}{ending}")] == [NAME]


@pytest.mark.parametrize(("title", "marks"), [("", {}), ("Event 0\r\n", {"sep": ";", "decimal": ","})])
def test_the_way_of_saving_changes_nothing(folder, title, marks):
    rewrite(folder, "truth", lambda t: t.assign(particle_id=t.particle_id + (t.particle_id > 0) * 2**60))
    rewrite(folder, "particles", lambda t: t.assign(particle_id=t.particle_id + 2**60))
    clean = read(folder)
    for kind in ("hits", "truth", "particles"):
        path = folder / f"{NAME}-{kind}.csv"
        table = pd.read_csv(path).rename(columns=str.upper).iloc[:: 1 if kind == "hits" else -1, ::-1]
        text = "\ufeff" + title + table.to_csv(index=False, lineterminator="\r\n", **marks)
        text += 3 * marks.get("sep", ",") + "\r\n\r\n"
        path.with_suffix(".csv.gz").write_bytes(gzip.compress(text.encode()))
        path.unlink()
    event = read(folder)
    np.testing.assert_array_equal(event.hits, clean.hits)
    np.testing.assert_array_equal(event.truth.is_above(1), clean.truth.is_above(1))
    np.testing.assert_array_equal(event.truth.weights, clean.truth.weights)


@pytest.mark.parametrize(
    ("kind", "change", "cause"),
    [
        ("truth", lambda t: t.assign(hit_id=t.hit_id + 1), "hit ids do not match"),
        ("truth", lambda t: t.iloc[1:], "hit ids do not match"),
        ("hits", lambda t: t.iloc[1:], "hit ids do not match"),
        ("hits", lambda t: pd.concat([t, t]), "hit_id 1 is in the hits file more than once"),
        ("hits", lambda t: t.drop(columns="layer_id"), "no column 'layer_id'"),
        ("hits", lambda t: t.assign(z=t.z.where(t.hit_id != 3)), "'z' .* in line 4"),
        ("hits", lambda t: t.assign(x=t.x / 10, y=t.y / 10), "in mm"),
        ("hits", lambda t: t.assign(z=t.z.where(t.volume_id != 9, 650)), "no disc there"),
        ("truth", lambda t: t.assign(particle_id=9.6377e17), "must be an exact whole number"),
        ("particles", lambda t: t.head(1), "not in the particles file"),
    ],
)
def test_a_faulty_event_says_why(folder, kind, change, cause):
    rewrite(folder, kind, change)
    with pytest.raises(ValueError, match=cause):
        read(folder)


@pytest.mark.parametrize(
    ("content", "cause"),
    [(gzip.compress(b"hit_id,x\n" * 99, mtime=0)[:-9], "ended before"), (b"", "it is empty")],
)
def test_a_cut_off_file_says_so(tmp_path, content, cause):
    (tmp_path / "a-hits.csv.gz").write_bytes(content)
    with pytest.raises(ValueError, match=f"Cannot read .*{cause}"):
        read_event(*find_events(tmp_path))


def test_the_command_writes_events(tmp_path, monkeypatch):
    monkeypatch.setattr(
        sys, "argv", ["qtorch", "simulate", str(tmp_path), "--events", "2", "--collisions", "1"]
    )
    main()
    assert [files.event_id for files in find_events(tmp_path)] == [0, 1]
    with pytest.raises(SystemExit, match="not empty"):
        main()


@pytest.mark.parametrize("kind", ["hits", "truth", "particles"])
def test_a_missing_file_is_named(folder, kind):
    (folder / f"{NAME}-{kind}.csv").unlink()
    with pytest.raises(FileNotFoundError, match=f"has no {kind} file"):
        TrackMLData(test_path=folder).setup()


def test_the_cache_follows_content_and_cuts_and_mends_itself(folder, monkeypatch):
    built = []
    monkeypatch.setattr(graph_cache, "build_graph", lambda *given: built.append(1) or build_graph(*given))

    def graph(**cuts):
        return GraphCache(folder / "cache", GraphCuts(**cuts)).graph(*find_events(folder))

    first = graph()
    os.utime(folder / f"{NAME}-hits.csv", (0, 0))
    np.testing.assert_array_equal(graph().edges, first.edges)
    assert len(built) == 1
    (file,) = (folder / "cache").iterdir()
    file.write_bytes(file.read_bytes()[:-100])
    np.testing.assert_array_equal(graph().labels, first.labels)
    assert len(graph(min_pt=2.0).hits) < len(first.hits)
    rewrite(folder, "hits", lambda t: t.assign(z=-t.z))
    np.testing.assert_array_equal(graph().hits[:, 2], -first.hits[:, 2])
    assert len(built) == 4


def test_a_full_disk_costs_only_time(written, tmp_path, monkeypatch, caplog):
    def fill(stream, **_):
        stream.write(b"half")
        raise OSError("No space left on device")

    monkeypatch.setattr(np, "savez", fill)
    data = TrackMLData(written, cache=tmp_path, min_pt=0.2, max_z0=1000)
    data.setup()
    assert data.generated
    assert not list(tmp_path.iterdir())
    assert caplog.text.count("Cannot cache") == 1


def test_written_events_that_are_tested_are_not_trained_on(tmp_path):
    write_events(tmp_path / "raw", 1, seed=0)
    data = TrackMLData(test_path=tmp_path / "raw", cache=tmp_path, simulated_events=3, min_pt=1.1)
    data.setup()
    assert list(data.splits["training"]) == ["generated000000001"]


def test_the_beam_spot_is_measured_and_kept_with_the_graph(tmp_path, monkeypatch):
    monkeypatch.setattr("qtorch.data.event_simulation.BEAM_SPOT_LENGTH", 40.0)
    write_events(tmp_path, 1, collisions=60)
    cache = GraphCache(tmp_path / "cache", GraphCuts(use_truth=False, max_z0=25))
    built, kept = (cache.graph(*find_events(tmp_path)) for _ in range(2))
    np.testing.assert_array_equal(built.evidence, kept.evidence)
    assert built.beam_spot == split_sectors(kept, 2, 1)[1].beam_spot == pytest.approx(40, rel=0.3)


def test_a_dense_barrel_is_worked_through_in_shares(folder, monkeypatch):
    event, cuts = read(folder), GraphCuts(use_truth=False, min_pt=0.3, barrel_chains=True)
    at_once = build_graph(event, cuts)
    monkeypatch.setattr("qtorch.physics.tracking.chains._SEGMENTS_AT_ONCE", 200)
    np.testing.assert_array_equal(build_graph(event, cuts).edges, at_once.edges)


def test_a_further_truth_file_is_no_event_of_its_own(folder):
    shutil.copy(folder / f"{NAME}-truth.csv", folder / f"{NAME}-pixeltruth.csv")
    assert [files.name for files in find_events(folder)] == [NAME]


def test_a_folder_of_folders_says_which_to_name(written, tmp_path):
    for name in ("train_1", "train_2"):
        shutil.copytree(written, tmp_path / name)
    (tmp_path / "plots").mkdir()
    with pytest.raises(FileNotFoundError, match=r"Name one of .*train_1, \S*train_2$"):
        TrackMLData(tmp_path).setup()


def test_the_graph_does_not_depend_on_the_truth(folder):
    event, cuts = read(folder), GraphCuts(use_truth=False, min_pt=0.5)
    known, blind = (build_graph(each, cuts) for each in (event, read_event(*find_events(folder))))
    np.testing.assert_array_equal(known.edges, blind.edges)
    assert blind.labels is None
    steps, joined = count_segments(find_surfaces(event.hits), event.truth, known.rows[known.edges], min_pt=1)
    assert steps >= joined > 0.8 * steps


def test_the_published_graph_is_reproduced(real_data):
    built = build_graph(read(real_data / "trackml" / "raw"), GraphCuts())
    (published,) = read_graphs(real_data / "trackml" / "graphs" / "event000001000_g000.npz")
    distance, twin = KDTree(published.hits).query(built.hits)
    is_node = distance < 1e-3
    assert (len(built.hits), is_node.sum()) == (3107, 2855)
    ours = np.vstack([twin[built.edges], built.labels]).T[is_node[built.edges].all(axis=0)]
    is_shared = np.isin(published.edges, twin[is_node]).all(axis=0)
    assert len(ours) == 3106
    assert sorted(ours.tolist()) == sorted(
        np.vstack([published.edges, published.labels]).T[is_shared].tolist()
    )


def test_the_published_sectors_are_reproduced(real_data):
    (whole,) = read_graphs(real_data / "trackml" / "graphs" / "event000001000_g000.npz")
    published = read_graphs(real_data / "trackml" / "sectors", phi_sectors=8)[:16]
    for ours, theirs in zip(split_sectors(whole, 8, 2), published, strict=True):
        assert f"{ours.name}.npz" == theirs.name
        np.testing.assert_allclose(np.sort(ours.hits, axis=0), np.sort(theirs.hits, axis=0), atol=1e-3)
        assert (len(ours.labels), ours.labels.sum()) == (len(theirs.labels), theirs.labels.sum())


def test_endcap_hits_of_a_real_event_stay_out_of_the_cleaned_graph(real_data):
    event = read(real_data / "trackml" / "raw-small")
    assert (event.layers < 0).any()
    assert (event.layers[build_graph(event, GraphCuts(min_pt=0)).rows] >= 0).all()


def test_simulated_hits_lie_on_the_real_modules(real_data):
    modules = pd.read_csv(real_data / "trackml" / "detectors.csv.gz")
    hits = simulate_event(0, 0, collisions=10).hits
    assert len(hits.groupby(["volume_id", "layer_id"])) == 48
    # A barrel hit names its module. The discs number theirs in another order than TrackML.
    in_barrel = hits.volume_id.isin([8, 13, 17])
    pairs = pd.concat(
        [hits[in_barrel].merge(modules), hits[~in_barrel].drop(columns="module_id").merge(modules)]
    )
    offset = pairs[["x", "y", "z"]].to_numpy() - pairs[["cx", "cy", "cz"]].to_numpy()
    u, v, w = ((offset * pairs[[f"rot_{a}{axis}" for a in "xyz"]].to_numpy()).sum(axis=1) for axis in "uvw")
    is_on = (
        (abs(w) < 0.01)
        & (abs(u) < pairs.module_maxhu + 0.2)
        & (abs(v) < pairs.module_hv + pairs.pitch_v / 2 + 0.05)
    )
    assert set(pairs.hit_id[is_on]) == set(hits.hit_id)
