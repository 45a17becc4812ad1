"""Interchangeable trainable maps from (batch, inputs) to (batch, outputs): quantum and classical."""

from collections.abc import Callable
from typing import Any

import pennylane as qml
from torch import Tensor, nn

from qtorch.arguments import Count, Wires, checked
from qtorch.nn.ansatz import TTN, Ansatz
from qtorch.nn.embedding import AngleEmbedding, Embedding
from qtorch.nn.layer import QuantumLayer

BlockFactory = Callable[[int, int], nn.Module]
"""Builds a block from its input and output widths, as `nn.Linear` does."""


@checked
def parallel_circuits(
    embedding: Embedding, ansatz: Ansatz, wires: Wires, circuits: Wires = 1, backend: Any = None
) -> QuantumLayer:
    """One layer that runs `circuits` independent circuits side by side, each with its own weights.

    It maps angles (batch, circuits × wires) to ⟨Z⟩ of every readout wire, (batch, circuits × readouts).
    """

    def circuit(inputs: Tensor, weights: Tensor) -> list[Any]:
        if inputs.shape[-1] != circuits * wires:
            raise ValueError(f"The circuits take {circuits * wires} inputs, but got {inputs.shape[-1]}.")
        readout: list[int] = []
        for index in range(circuits):
            start, stop = index * wires, (index + 1) * wires
            embedding(inputs[..., start:stop], range(start, stop))
            ansatz(weights[index], range(start, stop))
            readout += ansatz.readout(range(start, stop))
        return [qml.expval(qml.Z(wire)) for wire in readout]

    return QuantumLayer(circuit, {"weights": (circuits, ansatz.weight_count(range(wires)))}, backend=backend)


class TallLinear(nn.Linear):
    """`nn.Linear` for many rows of few numbers."""

    def forward(self, inputs: Tensor) -> Tensor:
        """(batch, inputs) to (batch, outputs)."""
        # With the weight stored by columns, MKL is quicker, and up to six times so for the weight's gradient.
        return nn.functional.linear(inputs, self.weight.T.contiguous().T, self.bias)


class QuantumBlock(nn.Module):
    """A linear map to angles, a row of circuits, and a linear map from their ⟨Z⟩ values.

    The circuits are the block's only non-linearity. By default they are TTNs behind an RY embedding.
    """

    @checked
    def __init__(
        self,
        inputs: int,
        outputs: int,
        circuits: Wires = 8,
        wires: Wires = 4,
        embedding: Embedding | None = None,
        ansatz: Ansatz | None = None,
        backend: Any = None,
    ) -> None:
        super().__init__()
        self.wires = wires
        self.embedding = embedding or AngleEmbedding()
        self.ansatz = ansatz or TTN()
        self.circuits = parallel_circuits(self.embedding, self.ansatz, wires, circuits, backend)
        self.to_angles = TallLinear(inputs, circuits * wires)
        self.to_outputs = TallLinear(circuits * len(self.ansatz.readout(range(wires))), outputs)

    def forward(self, inputs: Tensor) -> Tensor:
        """(batch, inputs) to (batch, outputs)."""
        return self.to_outputs(self.circuits(self.to_angles(inputs)))


class ClassicalBlock(nn.Sequential):
    """The twin of `QuantumBlock`: one hidden layer of SiLU units in place of the circuits."""

    @checked
    def __init__(self, inputs: int, outputs: int, hidden: Count = 27) -> None:
        super().__init__(TallLinear(inputs, hidden), nn.SiLU(), TallLinear(hidden, outputs))
