"""Message passing between the track segments of a hit graph."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from qtorch.arguments import Count, Rounds, checked
from qtorch.nn._messages import Round, suits_kernel
from qtorch.nn.blocks import BlockFactory, QuantumBlock


class Graph(NamedTuple):
    """N nodes, E directed edges, and P pairs of edges that join end to start."""

    nodes: Tensor
    """(N, node features)"""
    edges: Tensor
    """(2, E) indices of each edge's inner and outer node"""
    edge_features: Tensor
    """(E, edge features)"""
    pairs: Tensor
    """(2, P) indices of each pair's inner and outer edge"""
    pair_features: Tensor
    """(P, pair features)"""


def join_graphs(graphs: Sequence[Graph]) -> Graph:
    """One disconnected graph that holds all of `graphs`, with their edges in order."""
    if len(graphs) == 1:
        return graphs[0]
    shifted, node_count, edge_count = [], 0, 0
    for graph in graphs:
        shifted.append(graph._replace(edges=graph.edges + node_count, pairs=graph.pairs + edge_count))
        node_count, edge_count = node_count + len(graph.nodes), edge_count + graph.edges.shape[1]
    nodes, edges, edge_features, pairs, pair_features = zip(*shifted, strict=True)
    return Graph(
        torch.cat(nodes),
        torch.cat(edges, 1),
        torch.cat(edge_features),
        torch.cat(pairs, 1),
        torch.cat(pair_features),
    )


def sum_by_index(values: Tensor, index: Tensor, size: int) -> Tensor:
    """Add row i of `values` (M, D) to row `index[i]` of a (size, D) tensor of zeros."""
    return values.new_zeros(size, values.shape[1]).index_add_(0, index, values)


def sum_of_rivals(messages: Tensor, node: Tensor, node_count: int) -> Tensor:
    """For each edge, the sum of `messages` (E, D) over the other edges with the same `node` (E,)."""
    return sum_by_index(messages, node, node_count).index_select(0, node) - messages


class SegmentGNN(nn.Module):
    """Scores each edge from its own geometry, the edges that continue it and those that compete with it.

    Every edge carries a state of width `hidden`. In each round it sends that state, weighted by its current
    score, and an edge network adds a correction from what it received. `block` builds all the networks,
    so the same class is the quantum model and its classical twin.
    """

    @checked
    def __init__(
        self,
        edge_features: int,
        pair_features: int,
        hidden: Count = 16,
        rounds: Rounds = 3,
        block: BlockFactory = QuantumBlock,
    ) -> None:
        super().__init__()
        self.edge_encoder = block(edge_features, hidden)
        self.pair_encoder = block(pair_features, hidden)
        # An edge network sees the edge's own state and the four sums of `gather`.
        self.edge_networks = nn.ModuleList(block(5 * hidden, hidden) for _ in range(rounds))
        self.to_logit = nn.Linear(hidden, 1)
        self.widths = {"edge_features": edge_features, "pair_features": pair_features}

    def forward(self, graph: Graph) -> Tensor:
        """Logits (E, rounds + 1) that each edge is true: before the first round and after each one."""
        for name, width in self.widths.items():
            shape = tuple(getattr(graph, name).shape)
            if shape[1:] != (width,):
                raise ValueError(f"The network takes {name} of width {width}, but they have shape {shape}.")
        state = self.edge_encoder(graph.edge_features)
        pair_gates = self.pair_encoder(graph.pair_features)
        logits = [self.to_logit(state)]
        for edge_network in self.edge_networks:
            state = state + edge_network(self._seen(logits[-1].sigmoid(), state, pair_gates, graph))
            logits.append(self.to_logit(state))
        return torch.cat(logits, dim=1)

    def gather(self, messages: Tensor, pair_gates: Tensor, graph: Graph) -> list[Tensor]:
        """Four (E, hidden) sums of `messages`: from the edges before and after, and from rivals at each end.

        `pair_gates` (P, hidden) scales what passes between two edges by how well they line up.
        """
        inner_node, outer_node = graph.edges
        inner_edge, outer_edge = graph.pairs
        return [
            sum_by_index(messages.index_select(0, inner_edge) * pair_gates, outer_edge, len(messages)),
            sum_by_index(messages.index_select(0, outer_edge) * pair_gates, inner_edge, len(messages)),
            sum_of_rivals(messages, inner_node, len(graph.nodes)),
            sum_of_rivals(messages, outer_node, len(graph.nodes)),
        ]

    def _seen(self, scores: Tensor, state: Tensor, pair_gates: Tensor, graph: Graph) -> Tensor:
        """Each edge's state beside the sums of `gather`, (E, 5 × hidden)."""

        def in_torch(scores: Tensor, state: Tensor, pair_gates: Tensor) -> Tensor:
            return torch.cat([state, *self.gather(scores * state, pair_gates, graph)], dim=1)

        tensors = scores, state, pair_gates, graph.edges, graph.pairs
        if type(self).gather is SegmentGNN.gather and suits_kernel(*tensors, len(graph.nodes)):
            return Round.apply(in_torch, len(graph.nodes), *tensors)
        return in_torch(scores, state, pair_gates)
