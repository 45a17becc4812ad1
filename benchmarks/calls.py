"""Time training steps so small that Python takes most of them: python benchmarks/calls.py."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pennylane as qml
import torch
from timing import seconds, step_of

from qtorch import QuantumLayer


class Nothing(torch.autograd.Function):
    """The least that any layer with a gradient of its own must do."""

    @staticmethod
    def forward(ctx: Any, inputs: torch.Tensor, w: torch.Tensor) -> torch.Tensor:
        ctx.save_for_backward(inputs, w)
        return inputs.new_zeros(inputs.shape[:-1])

    @staticmethod
    def backward(ctx: Any, _: torch.Tensor) -> tuple[None, torch.Tensor]:
        return None, torch.zeros_like(ctx.saved_tensors[1])


class EmptyLayer(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.w = torch.nn.Parameter(torch.rand(2, 4, 3))

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return Nothing.apply(inputs, self.w)


def classifier(wires: int, measure: Callable[[], Any]) -> QuantumLayer:
    def circuit(inputs, w):
        qml.AngleEmbedding(inputs, range(wires))
        qml.StronglyEntanglingLayers(w, range(wires))
        return measure()

    return QuantumLayer(circuit, {"w": (2, wires, 3)})


def dot_for_each_gate(inputs, w):
    for layer in w:
        for wire in range(4):
            qml.RY(torch.dot(layer[wire], inputs), wire)
        for wire in range(3):
            qml.CNOT([wire, wire + 1])
    return qml.expval(qml.Z(3))


def variance(terms: int) -> QuantumLayer:
    rng = np.random.default_rng(0)
    words = [qml.pauli.string_to_pauli_word("".join(rng.choice(list("IXYZ"), 10))) for _ in range(terms)]
    hamiltonian = qml.Hamiltonian(rng.normal(size=terms), words)
    return classifier(10, lambda: qml.var(hamiltonian))


def steps() -> dict[str, Callable[[], object]]:
    small, shapes = classifier(4, lambda: qml.expval(qml.Z(0))), {"w": (4, 4, 3)}
    cases = {
        "An empty autograd function": (EmptyLayer(), (4,)),
        "4 wires, 1 row": (small, (4,)),
        "4 wires, 16 rows": (small, (16, 4)),
        "A torch.dot for each of 16 gates": (QuantumLayer(dot_for_each_gate, shapes), (3,)),
    }
    for name in ("default.qubit", "lightning.qubit"):
        qnode = qml.QNode(dot_for_each_gate, qml.device(name, wires=4))
        cases[f"The same in TorchLayer on {name}"] = qml.qnn.TorchLayer(qnode, shapes), (3,)
    cases |= {f"var of {terms:,} terms on 10 wires": (variance(terms), (10,)) for terms in (20, 200, 2000)}
    return {name: step_of(layer, torch.rand(shape), train=True) for name, (layer, shape) in cases.items()}


if __name__ == "__main__":
    for name, step in steps().items():
        step()  # It compiles.
        print(f"{name}: {1e3 * seconds(step):.3f} ms", flush=True)
