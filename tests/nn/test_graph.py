import numpy as np
import pytest
import torch

from qtorch.data import HitGraph
from qtorch.data.tracking.graph_features import to_features
from qtorch.data.tracking.hit_graph import merge
from qtorch.nn import ClassicalBlock, Graph, QuantumBlock, SegmentGNN, _messages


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


class InTorch(SegmentGNN):
    """A subclass with its own `gather` never uses the kernel."""

    def gather(self, *arguments):
        return super().gather(*arguments)


def random_graph(dtype):
    torch.manual_seed(0)
    edges, pairs = torch.randint(7, (20, 2)).T, torch.randint(20, (2, 30))
    features = [torch.randn(rows, 2, dtype=dtype, requires_grad=True) for rows in (20, 30)]
    return Graph(torch.zeros(7, 3), edges, features[0], pairs, features[1])


def twins(hidden, dtype):
    made = [kind(2, 2, hidden, rounds=2, block=ClassicalBlock).to(dtype) for kind in (SegmentGNN, InTorch)]
    made[1].load_state_dict(made[0].state_dict())
    return made


@pytest.mark.parametrize(("hidden", "dtype"), [(16, torch.float32), (3, torch.float64)])
def test_the_kernel_gives_the_values_and_derivatives_of_torch(monkeypatch, hidden, dtype):
    graph = random_graph(dtype)

    def results(network):
        logits, leaves = network(graph), [graph.edge_features, graph.pair_features, *network.parameters()]
        first = torch.autograd.grad(logits.sin().sum(), leaves, retain_graph=True)
        (slope,) = torch.autograd.grad(logits.sum(), graph.edge_features, create_graph=True)
        second = torch.autograd.grad(slope.square().sum(), leaves, retain_graph=True, materialize_grads=True)
        cotangents = torch.arange(2.0 * logits.numel(), dtype=dtype).reshape(2, *logits.shape).cos()
        batched = torch.autograd.grad(logits, leaves, cotangents, is_grads_batched=True)
        return logits, first, second, batched

    ours, reference = twins(hidden, dtype)
    torch.testing.assert_close(results(ours), results(reference))
    monkeypatch.setattr(SegmentGNN, "gather", None)
    ours(graph).sum().backward()


def test_workers_share_a_round_without_changing_its_numbers(monkeypatch):
    graph, network = random_graph(torch.float32), twins(16, torch.float32)[0]

    def results():
        logits = network(graph)
        return logits, torch.autograd.grad(logits.sin().sum(), [graph.edge_features, graph.pair_features])

    alone = results()
    monkeypatch.setattr(_messages, "MIN_EDGES_PER_WORKER", 1)
    monkeypatch.setattr(_messages.Kernel, "at_once", lambda self, *task, cycles: self.in_turn(*task))
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    torch.testing.assert_close(results(), alone, atol=0, rtol=0)


def test_transforms_see_through_the_messages():
    graph = random_graph(torch.float64)

    def jacobian(network, method):
        return method(lambda each: network(graph._replace(edge_features=each)))(graph.edge_features)

    ours, reference = twins(3, torch.float64)
    torch.testing.assert_close(jacobian(ours, torch.func.jacfwd), jacobian(reference, torch.func.jacrev))


@pytest.mark.parametrize("part", ["edges", "pairs"])
@pytest.mark.parametrize("index", [-1, 20])
def test_an_index_outside_the_graph_is_refused(part, index):
    graph = random_graph(torch.float32)
    getattr(graph, part)[1, 3] = index
    with pytest.raises((IndexError, RuntimeError), match=r"out of (range|bounds)"):
        twins(16, torch.float32)[0](graph)
