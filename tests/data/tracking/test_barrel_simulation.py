import numpy as np
import pytest

from qtorch.data.tracking.barrel_simulation import simulate_events
from qtorch.data.tracking.graph_files import read_graphs
from qtorch.data.tracking.hit_graph import merge
from qtorch.physics.tracking.segments import consecutive_segments, fit_helices


def test_events_depend_only_on_the_seed_and_their_number(events):
    np.testing.assert_array_equal(simulate_events(2, seed=1)[1].hits, events[1].hits)
    assert not np.array_equal(simulate_events(1, seed=0)[0].hits, events[0].hits)
    assert not np.array_equal(events[0].hits, events[1].hits)


def typical_values(events):
    graph = merge(events)
    true_edges = graph.edges[:, graph.labels == 1]
    helices, pairs = fit_helices(graph.hits, true_edges), consecutive_segments(true_edges)
    kinks = [np.diff(values[pairs], axis=0) for values in (helices.curvature, helices.eta)]
    medians = [np.median(abs(values)) for values in (*helices, *kinks)]
    return [len(graph.labels) / len(events), graph.labels.mean(), *medians]


def test_the_simulation_resembles_trackml(real_data):
    real = typical_values(read_graphs(real_data / "trackml" / "graphs")[:30])
    assert typical_values(simulate_events(30, seed=0)) == pytest.approx(real, rel=0.3)
