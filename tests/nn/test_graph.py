import numpy as np
import pytest
import torch

from qtorch.data import HitGraph
from qtorch.data.tracking.graph_features import to_features
from qtorch.data.tracking.hit_graph import merge
from qtorch.nn import ClassicalBlock, Graph, QuantumBlock, SegmentGNN


@pytest.fixture(scope="module", params=[QuantumBlock, ClassicalBlock])
def network(request):
    torch.manual_seed(0)
    return SegmentGNN(5, 5, rounds=2, block=request.param)


def test_messages_reach_continuations_and_rivals():
    # Edge 0 is continued by edges 1 and 2, which compete for node 1. Edges 2 and 3 compete for node 3.
    edges, pairs = torch.tensor([[0, 1, 1, 4], [1, 2, 3, 3]]), torch.tensor([[0, 0], [1, 2]])
    graph = Graph(torch.zeros(5, 3), edges, torch.zeros(4, 1), pairs, torch.zeros(2, 1))
    messages, gates = torch.tensor([[1.0], [10], [100], [1000]]), torch.tensor([[2.0], [3]])
    sums = SegmentGNN(1, 1, block=ClassicalBlock).gather(messages, gates, graph)
    assert torch.cat(sums, 1).T.tolist() == [[0, 2, 3, 0], [320, 0, 0, 0], [0, 100, 10, 0], [0, 0, 1000, 100]]


def test_merged_graphs_score_as_they_do_apart(network, events):
    apart = torch.cat([network(to_features(event)) for event in events[:2]])
    torch.testing.assert_close(network(to_features(merge(events[:2]))), apart, atol=1e-4, rtol=1e-4)


def test_every_parameter_gets_a_gradient(network, events):
    gradients = torch.autograd.grad(network(to_features(events[0]))[:, -1].sum(), list(network.parameters()))
    assert all(gradient.isfinite().all() and gradient.any() for gradient in gradients)


@pytest.mark.parametrize("edge_count", [0, 1])
def test_graphs_without_pairs_or_edges(network, events, edge_count):
    graph = HitGraph("small", events[0].hits, events[0].edges[:, :edge_count], np.ones(edge_count))
    logits = network(to_features(graph))
    assert logits.shape == (edge_count, 3)
    assert logits.isfinite().all()
    logits.sum().backward()


def test_a_wrong_feature_width_is_named(network, events):
    graph = to_features(events[0])
    with pytest.raises(ValueError, match="edge_features of width 5"):
        network(graph._replace(edge_features=graph.edge_features[:, :4]))
