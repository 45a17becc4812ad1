"""The published edge classifiers. They see only the hits' coordinates, and return logits (E, 1).

Their `phi_sectors` is that of the graphs. They accept, and ignore, the widths of the other features.
"""

import math
from typing import Any

import torch
from torch import Tensor, nn

from qtorch.arguments import Count, Rounds, checked
from qtorch.nn.ansatz import Ansatz
from qtorch.nn.blocks import BlockFactory, QuantumBlock, parallel_circuits
from qtorch.nn.embedding import AngleEmbedding
from qtorch.nn.graph import Graph, sum_by_index
from qtorch.nn.published_circuits import Circuit10, SixWireTree

_LEAST_PROBABILITY = 1e-6
_MIDDLE_RADIUS = 0.2  # m
_DIFFERENCE_GAIN = 8.0  # The hits of an edge differ far less than those of a graph.


def scaled_hits(graph: Graph, phi_sectors: int | None) -> Tensor:
    """The (N, 3) inputs of HEP.TrkX: r in m, φ over its sector's half-width, and z in m."""
    hits = graph.nodes / graph.nodes.new_tensor([1000, math.pi / (phi_sectors or 1), 1000])
    if (hits[:, 1].abs() > 1.01).any():
        raise ValueError(
            f"This network takes one of {phi_sectors} φ sectors, but the graph is wider. For whole events, "
            "train without data.phi_sectors, or with data.join_sectors=false, which cuts them up."
        )
    return hits


class EdgeTTN(nn.Module):
    """The 2020 model: one six-wire tree with 11 angles judges each edge alone, from its two hits."""

    def __init__(
        self,
        phi_sectors: int | None = None,
        backend: Any = None,
        edge_features: int = 0,
        pair_features: int = 0,
    ) -> None:
        super().__init__()
        self.phi_sectors = phi_sectors
        self.circuit = parallel_circuits(AngleEmbedding(), SixWireTree(), wires=6, backend=backend)

    def probability(self, angles: Tensor) -> Tensor:
        """The chance (E, 1) that wire 4 reads 1, for the RY `angles` (E, 6) of the outer and inner hit."""
        return (1 - self.circuit(angles)) / 2

    def forward(self, graph: Graph) -> Tensor:
        r, phi, z = scaled_hits(graph, self.phi_sectors).T
        angles = math.pi * torch.stack([2 * r, phi + 1, 2 * z.abs() / 1.2], dim=1)
        inner, outer = angles[graph.edges]
        return self.probability(torch.cat([outer, inner], dim=1)).logit(_LEAST_PROBABILITY)


class TanhBlock(nn.Sequential):
    """One hidden layer of tanh units."""

    @checked
    def __init__(self, inputs: int, outputs: int, hidden: Count = 64) -> None:
        super().__init__(nn.Linear(inputs, hidden), nn.Tanh(), nn.Linear(hidden, outputs))


class HybridBlock(QuantumBlock):
    """The 2021 edge or node network: one circuit, whose input angles a sigmoid confines to (0, π)."""

    def __init__(
        self, inputs: int, outputs: int, wires: int = 4, ansatz: Ansatz | None = None, backend: Any = None
    ) -> None:
        super().__init__(inputs, outputs, 1, wires, ansatz=ansatz or Circuit10(), backend=backend)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.to_outputs(self.circuits(math.pi * self.to_angles(inputs).sigmoid()))


class HepTrkX(nn.Module):
    """The HEP.TrkX network. Each hit has a state of width `hidden`, beside its coordinates.

    In each round an edge network scores the edges, and a node network updates each hit from its neighbours,
    weighted by those scores. All rounds share their weights.
    """

    squash = staticmethod(torch.tanh)

    @checked
    def __init__(
        self,
        hidden: Count = 64,
        rounds: Rounds = 4,
        block: BlockFactory = TanhBlock,
        phi_sectors: int | None = None,
        edge_features: int = 0,
        pair_features: int = 0,
    ) -> None:
        super().__init__()
        self.rounds, self.phi_sectors = rounds, phi_sectors
        self.input_network = nn.Linear(3, hidden)
        self.edge_network = block(2 * (hidden + 3), 1)
        self.node_network = block(3 * (hidden + 3), hidden)

    def inputs(self, graph: Graph) -> Tensor:
        """The hits' coordinates (N, 3), as the network sees them."""
        return scaled_hits(graph, self.phi_sectors)

    def forward(self, graph: Graph) -> Tensor:
        coordinates = self.inputs(graph)
        state = self.input_network(coordinates)
        for rounds_left in reversed(range(self.rounds + 1)):
            hits = torch.cat([self.squash(state), coordinates], dim=1)
            inner, outer = (hits.index_select(0, ends) for ends in graph.edges)
            logits = self.edge_network(torch.cat([inner, outer], dim=1))
            if rounds_left:
                scores = logits.sigmoid()
                arriving = sum_by_index(scores * inner, graph.edges[1], len(hits))
                leaving = sum_by_index(scores * outer, graph.edges[0], len(hits))
                state = self.node_network(torch.cat([arriving, leaving, hits], dim=1))
        return logits


class PolarHepTrkX(HepTrkX):
    """`HepTrkX` with the same layers, set up to learn in thousands of steps where its authors took 130,000.

    A true edge shows in how little η changes along it, which tanh layers are slow to find from r and z. So
    the hits enter as ln r, φ and η, and the edge network starts out from the difference of its two hits.
    """

    def __init__(
        self, hidden: int = 64, rounds: int = 4, block: BlockFactory = TanhBlock, **rest: Any
    ) -> None:
        super().__init__(hidden, rounds, block, **rest)
        first = next(each for each in self.edge_network.modules() if isinstance(each, nn.Linear))
        inner, outer = first.weight.detach().chunk(2, dim=1)
        outer.copy_(-inner.mul_(_DIFFERENCE_GAIN))

    def inputs(self, graph: Graph) -> Tensor:
        r, phi, z = super().inputs(graph).T
        return torch.stack([(r / _MIDDLE_RADIUS).log(), 2 * phi, 2 * (z / r).asinh()], dim=1)


class HybridGNN(HepTrkX):
    """The 2021 model: `HepTrkX` with inputs and states in (0, 1), and circuits as its edge and node networks.

    With `TanhBlock`s it is that study's classical twin.
    """

    squash = staticmethod(torch.sigmoid)

    def __init__(
        self, hidden: int = 4, rounds: int = 3, block: BlockFactory = HybridBlock, **rest: Any
    ) -> None:
        super().__init__(hidden, rounds, block, **rest)
        for module in self.modules():
            if isinstance(module, nn.Linear):  # Keras's defaults, as the authors used
                nn.init.xavier_uniform_(module.weight)
                nn.init.zeros_(module.bias)

    def inputs(self, graph: Graph) -> Tensor:
        hits = super().inputs(graph)
        return (hits + hits.new_tensor([0, 1, 1.1])) / hits.new_tensor([1.1, 2, 2.2])
