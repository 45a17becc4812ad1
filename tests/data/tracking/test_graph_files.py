import numpy as np
import pytest

from qtorch.data import HitGraph
from qtorch.data.tracking.graph_files import read_graphs
from qtorch.physics.tracking.segments import MAX_PHI_SLOPE, MAX_Z0, phi_slope, straight_z0

HITS = np.array([[32.0, 0.10, 5], [72, 0.11, 12], [116, 0.12, 20], [72, 0.09, 30]])
SMALL = HitGraph("small", HITS, np.array([[1, 0, 0], [2, 3, 1]]), np.array([1, 0, 1]))


def test_a_file_round_trips(tmp_path, events, write_graph):
    (graph,) = read_graphs(write_graph(tmp_path / "one.npz", events[0]))
    np.testing.assert_allclose(graph.hits, events[0].hits, rtol=1e-6)
    np.testing.assert_array_equal(graph.edges, events[0].edges)
    np.testing.assert_array_equal(graph.labels, events[0].labels)


def test_a_folder_is_read_in_name_order_without_its_clutter(tmp_path, write_graph):
    for name in ("b.NPZ", "a.npz"):
        write_graph(tmp_path / name, SMALL, y=None)
    for name in ("LICENSE", "._a.npz"):
        (tmp_path / name).write_text("not a graph")
    assert [(graph.name, graph.labels) for graph in read_graphs(tmp_path)] == [
        ("a.npz", None),
        ("b.NPZ", None),
    ]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"X": None}, "no array named X"),
        ({"X": np.ones((4, 2))}, "width must be 3"),
        ({"X": np.full((4, 3), np.nan)}, "X holds NaN"),
        ({"X": HITS}, "r / 1000 mm"),
        ({"X": np.array([["a"] * 3] * 4)}, "not real numbers"),
        ({"X": np.array([print], dtype=object)}, "not an intact .npz archive of numbers"),
        ({"y": np.array([1, 0])}, "3 edges"),
        ({"y": np.array([1, -1, 1])}, "only 0"),
        ({"y": np.array([1, np.nan, 1])}, "y holds NaN"),
        ({"Ri_cols": np.array([0, 0, 1])}, "each of the 3 edges once"),
        ({"Ri_rows": np.array([1, 2, 4])}, "not among the 4 rows"),
        ({"Ri_rows": np.array([1, 2, -1])}, "not among the 4 rows"),
        ({"Ri_rows": np.array([0, 0, 0])}, "does not lead outwards"),
    ],
)
def test_a_bad_array_is_named_with_its_file(tmp_path, write_graph, changes, cause):
    with pytest.raises(ValueError, match=f"bad.npz.*{cause}"):
        read_graphs(write_graph(tmp_path / "bad.npz", SMALL, **changes))


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:500], lambda b: b[:190] + b"xx" + b[192:]])
def test_a_damaged_file_is_named(tmp_path, write_graph, damage):
    file = write_graph(tmp_path / "bad.npz", SMALL)
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(ValueError, match=r"bad\.npz: it is not an intact"):
        read_graphs(tmp_path)


def test_a_wrong_path_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="nowhere does not exist"):
        read_graphs(tmp_path / "nowhere")
    with pytest.raises(FileNotFoundError, match="no hit graphs"):
        read_graphs(tmp_path)


@pytest.mark.parametrize(("count", "cause"), [(1, "looks like one sector"), (2, "has 2 files")])
def test_sectors_need_their_scale(tmp_path, write_graph, count, cause):
    for number in range(count):
        write_graph(tmp_path / f"event1_g00{number}.npz", SMALL, phi_sectors=8)
    with pytest.raises(ValueError, match=f"{cause}.*data.phi_sectors"):
        read_graphs(tmp_path)
    np.testing.assert_allclose(read_graphs(tmp_path, phi_sectors=8)[0].hits, HITS, rtol=1e-6)


@pytest.mark.parametrize("phi_sectors", [1, 2, 4])
def test_a_doubtful_sector_count_gets_a_warning(tmp_path, events, write_graph, caplog, phi_sectors):
    hits, edges = events[0].hits.copy(), events[0].edges
    inside = (abs(hits[edges, 1]) < 1).all(axis=0)
    hits[:, 1] = hits[:, 1].clip(-1, 1)
    sector = HitGraph("sector", hits, edges[:, inside], None)
    read_graphs(write_graph(tmp_path / "a_g000.npz", sector, phi_sectors=2), phi_sectors)
    assert ("Check phi_sectors" in caplog.text) == (phi_sectors != 2)


def test_a_whole_event_is_never_rescaled(graph_folder, events):
    np.testing.assert_allclose(read_graphs(graph_folder, phi_sectors=8)[0].hits, events[0].hits, rtol=1e-6)


@pytest.mark.parametrize(("folder", "phi_sectors"), [("graphs", None), ("graphs", 8), ("sectors", 8)])
def test_real_graphs_fill_the_cuts_that_built_them(real_data, folder, phi_sectors):
    for graph in read_graphs(real_data / "trackml" / folder, phi_sectors):
        assert 0.8 < abs(phi_slope(graph.hits, graph.edges)).max() / MAX_PHI_SLOPE < 1.001
        assert 0.8 < abs(straight_z0(graph.hits, graph.edges)).max() / MAX_Z0 < 1.001
