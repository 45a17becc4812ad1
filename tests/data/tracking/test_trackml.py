from dataclasses import replace

import numpy as np
import pytest
import torch

from qtorch.data import TrackMLData
from qtorch.data.tracking.barrel_simulation import simulate_events
from qtorch.data.tracking.hit_graph import merge
from qtorch.nn.graph import join_graphs


def split_names(**settings):
    data = TrackMLData(**settings)
    data.setup()
    return [list(events) for events in data.splits.values()]


def test_events_are_split_in_name_order(graph_folder):
    assert split_names(path=graph_folder) == [
        ["event0", "event1", "event2", "event3"],
        ["event4"],
        ["event5"],
    ]


def test_the_sectors_of_an_event_stay_together_in_one_batch(tmp_path, events, write_graph):
    for number, event in enumerate(events):
        write_graph(tmp_path / f"event{number // 2}_g00{number % 2}.npz", event)
    data = TrackMLData(tmp_path, phi_sectors=1)
    data.setup()
    assert [graph.name for graph in data.test_graphs] == ["event2_g000.npz", "event2_g001.npz"]
    ((_, labels),) = data.train_dataloader()
    np.testing.assert_array_equal(labels, np.concatenate([events[0].labels, events[1].labels]))


def test_whole_events_are_cut_up_where_a_step_is_one_sector(graph_folder, events):
    data = TrackMLData(graph_folder, phi_sectors=8, eta_sectors=2, join_sectors=False)
    data.setup()
    for sectors in (data.test_graphs, data.read(graph_folder / "event5_g000.npz")):
        assert len(sectors) == 16
        joined = merge(sectors)
        assert abs(joined.hits[:, 1]).max() < 1.001 * np.pi / 8
        np.testing.assert_allclose(joined.hits[:, 2], events[5].hits[joined.rows, 2], atol=1e-3)


def test_test_path_is_the_whole_test_set_and_never_trained_on(tmp_path, graph_folder, events, write_graph):
    write_graph(tmp_path / "event0_g000.npz", events[0])
    write_graph(tmp_path / "event1_g000.npz", replace(events[1], hits=events[1].hits * (1, 1, -1)))
    # The second file only shares its name with a training event.
    assert split_names(path=graph_folder, test_path=tmp_path) == [
        ["event1", "event2", "event3", "event4"],
        ["event5"],
        ["event0", "event1"],
    ]
    with pytest.raises(ValueError, match="none to train on"):
        split_names(path=graph_folder, test_path=graph_folder)


def test_generated_data_says_so(graph_folder):
    data = TrackMLData(test_path=graph_folder, simulated_events=2)
    data.setup()
    assert ["GENERATED" in line for line in data.describe()] == [True, True, False]


def test_too_few_events():
    with pytest.raises(ValueError, match="Too few events"):
        split_names(simulated_events=2)


def test_unusable_labels_are_found_before_training(tmp_path, events, write_graph):
    for labels, cause in ((None, "has no labels"), (np.ones_like(events[0].labels), "one class")):
        with pytest.raises(ValueError, match=cause):
            split_names(simulated_events=2, test_path=write_graph(tmp_path / "a.npz", events[0], y=labels))


def test_real_sectors_are_recognised_as_parts_of_the_whole_events(real_data):
    folder = real_data / "trackml"
    training, validation, test = split_names(
        path=folder / "graphs", test_path=folder / "sectors", phi_sectors=8
    )
    assert test
    assert not set(test) & {*training, *validation}


def test_a_small_memory_changes_no_batch(graph_folder):
    batches = []
    for memory_mb in (1, 100):
        data = TrackMLData(graph_folder, memory_mb=memory_mb)
        data.setup()
        batches.append(list(data.train_dataloader()))
        assert (data._memory.free_bytes < 1e6) == (memory_mb == 1)
        assert data._memory.free_bytes >= 0
    torch.testing.assert_close(*batches)


@pytest.mark.parametrize(
    ("settings", "steps"),
    [({"wedges": 4}, 4), ({"phi_sectors": 2, "eta_sectors": 5, "join_sectors": False}, 6)],
)
def test_steps_share_out_an_event_and_skip_empty_sectors(settings, steps):
    data = TrackMLData(simulated_events=3, **settings)
    data.setup()
    (event,) = data.splits["training"].values()
    sizes = [len(labels) for _, labels in data.train_dataloader()]
    assert sum(sizes) == sum(len(graph.labels) for graph in data.graphs(event))
    assert min(sizes) > 0
    assert steps <= len(sizes) <= settings.get("wedges", 10)


def test_joined_features_are_those_of_the_merged_graphs(events):
    data = TrackMLData()
    joined = join_graphs([data.features(event) for event in events[:2]])
    torch.testing.assert_close(joined, data.features(merge(events[:2])))


def test_a_subclass_may_read_its_own_format():
    class Own(TrackMLData):
        def read(self, path):
            return simulate_events(int(path), seed=3)

    data = Own("3")
    data.setup()
    assert [len(events) for events in data.splits.values()] == [1, 1, 1]


def test_cleaned_graphs_cannot_train_a_model_for_raw_hits(graph_folder):
    with pytest.raises(ValueError, match="cleaned using the truth"):
        split_names(path=graph_folder, use_truth=False)


@pytest.mark.parametrize(
    "settings",
    [
        {"min_pt": -1},
        {"min_pt": 0.05, "use_truth": False},
        {"max_z0": "far"},
        {"min_layers": 2},
        {"wedges": 0},
        {"phi_sectors": 10**9},
    ],
)
def test_a_bad_setting_is_named(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        TrackMLData(**settings)
