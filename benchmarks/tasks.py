"""Time a step of each task's default quantum model, beside the same model on PennyLane's TorchLayer.

usage: python -m benchmarks.tasks [NAME ...]

A step is the whole network's forward and backward pass on 128 generated examples, preprocessing included.
TorchLayer gets whole batches, and backpropagation on default.qubit. A kernel machine takes no steps, so its
figure is for the 128 × 128 kernel. TorchLayer returns no complex state, and needs a circuit for each pair.
"""

import argparse
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pennylane as qml
import torch
from torch import Tensor, nn

from benchmarks.timing import seconds, step_of
from qtorch.backends import NativeBackend
from qtorch.data.toys import toy_dileptons, toy_jets, toy_showers
from qtorch.nn import (
    QAE,
    QCGNN,
    VQR,
    OneClassQSVM,
    ParticleVQC,
    Preprocessing,
    QuantumGenerator,
    QuantumLayer,
)
from qtorch.nn.kernel import KernelMachine

ROWS = 128


def jets() -> Tensor:
    return torch.tensor(toy_jets(ROWS)["X"])


def events() -> Tensor:
    columns = [values for name, values in toy_dileptons(ROWS).items() if name != "signal"]
    return torch.tensor(np.column_stack(columns)).float()


def showers() -> Tensor:
    return torch.tensor(toy_showers(ROWS).drop(columns="energy").to_numpy()).float()


def noise() -> Tensor:
    return torch.randn(ROWS, 4, generator=torch.Generator().manual_seed(0))


MODELS: dict[str, tuple[Callable[..., nn.Module], Callable[[], Tensor]]] = {
    "particle_vqc": (partial(ParticleVQC, classes=2), jets),
    "qcgnn": (partial(QCGNN, classes=2), jets),
    "qae": (QAE, events),
    "one_class_qsvm": (OneClassQSVM, events),
    "vqr": (partial(VQR, targets=1), showers),
    "qgan": (lambda _, **settings: QuantumGenerator(columns=3, **settings), noise),
}
"""By name, a function that builds the network from the shape of an input, and one that gives the inputs"""


def on_torch_layer(network: nn.Module) -> nn.Module:
    """The network, changed so that PennyLane runs every circuit."""
    for name, layer in list(network.named_modules()):
        if isinstance(layer, QuantumLayer):
            device = qml.device("default.qubit")
            qnode = qml.QNode(layer.qnode.func, device, interface="torch", diff_method="backprop")
            weights = {key: each.detach() for key, each in layer.qnode_weights.items()}
            shapes = {key: each.shape for key, each in weights.items()}
            network.set_submodule(name, qml.qnn.TorchLayer(qnode, shapes, weights or None))
    return network


def step(network: nn.Module, inputs: Tensor) -> Callable[[], Tensor]:
    if isinstance(network, KernelMachine):
        return lambda: network.kernel(points := network.points(network.encode(inputs)), points)
    return step_of(network, inputs, train=True)


def steps(name: str) -> tuple[Callable[[], Tensor], Callable[[], Tensor]]:
    """A step on qtorch and one on TorchLayer, which are checked to give the same output."""
    build, inputs = MODELS[name][0], MODELS[name][1]()

    def fitted(**settings: Any) -> nn.Module:
        torch.manual_seed(0)
        network = build(inputs.shape[1:], **settings)
        for module in network.modules():
            if isinstance(module, Preprocessing):
                module.fit(inputs)
        return network

    # With shots a kernel machine builds the circuit for pairs, which TorchLayer then runs exactly.
    ours, theirs = (
        step(fitted(), inputs),
        step(on_torch_layer(fitted(backend=NativeBackend(shots=1))), inputs),
    )
    torch.testing.assert_close(ours(), theirs(), check_dtype=False, rtol=1e-3, atol=1e-4)
    return ours, theirs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(MODELS))
    print("| Model | qtorch (ms) | TorchLayer (ms) | Ratio |\n|---|---|---|---|")
    for name in parser.parse_args().names:
        ours, theirs = map(seconds, steps(name))
        print(f"| `{name}` | {1e3 * ours:.2f} | {1e3 * theirs:.1f} | {theirs / ours:.0f} |", flush=True)


if __name__ == "__main__":
    main()
