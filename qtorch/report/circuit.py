"""The report's picture of a model's circuit."""

import matplotlib.pyplot as plt
import torch
from matplotlib.figure import Figure
from torch import nn

from qtorch.circuit.separable import is_separable
from qtorch.nn import VQC, QuantumBlock, QuantumLayer, parallel_circuits
from qtorch.nn.ablation import ablate
from qtorch.nn.cloud_networks import PairSum
from qtorch.report.page import Section

_DRAWN_LAYERS = 2


def circuit_sections(model: nn.Module) -> list[Section]:
    """A drawing of the first circuit in `model`, which must have been called. Empty for a classical model."""
    for module in model.modules():
        if isinstance(module, QuantumBlock) and isinstance(module.circuits, QuantumLayer):
            # Its circuits differ only in their weights, so one shows them all.
            single = parallel_circuits(module.embedding, module.ansatz, module.wires)
            figure, _ = _like(module.circuits, single).draw_mpl(torch.zeros(module.wires))
            caption = (
                "One of the circuits that run side by side in a block. Below: how the block is executed."
            )
            layer = module.circuits
        elif isinstance(module, VQC) and isinstance(module.circuit, QuantumLayer):
            figure, caption = _sketch(module)
            layer = module.circuit
        elif isinstance(module, PairSum) and isinstance(module.layer, QuantumLayer):
            figure, _ = _like(module.layer, module.sketch()).draw_mpl(torch.ones(8))
            caption = "One upload of a cloud of two particles. Below: how the whole circuit is executed."
            layer = module.layer
        elif isinstance(module, QuantumLayer):
            figure, _ = module.draw_mpl()
            caption = "The model's first quantum layer. Below: how it is executed."
            layer = module
        else:
            continue
        plt.close(figure)  # PennyLane draws through pyplot, which would keep the figure for ever.
        return [Section("Circuit", caption, figure, layer.explain())]
    return []


def _like(layer: QuantumLayer, part: QuantumLayer) -> QuantumLayer:
    """`part`, without entangling gates if `layer` has lost its own."""
    return ablate(part, "separable") if is_separable(layer.qnode.func) else part


def _sketch(network: VQC) -> tuple[Figure, str]:
    """The first layers, as a whole deep circuit would be too small to read."""
    layers = min(network.layers, _DRAWN_LAYERS)
    inputs = network.encode(torch.ones(1, *network.preprocess.output_shape))[0].detach()
    width = len(inputs) // network.layers * layers if network.reupload else len(inputs)
    figure, _ = _like(network.circuit, network.build_circuit(layers)).draw_mpl(inputs[:width])
    shown = (
        "The circuit" if layers == network.layers else f"{layers} of the circuit's {network.layers} layers"
    )
    return figure, f"{shown}. Below: how it is executed."
