"""The checks of gpu.py. Each compares a layer's outputs and gradients on a card with the CPU's in float64."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any

import families
import gpu_timings
import numpy as np
import pennylane as qml
import torch
from families import Circuit

from qtorch import QuantumLayer
from qtorch.backends import NativeBackend
from qtorch.engine.executor import simulator_type

TOLERANCES = {torch.float32: 1e-3, torch.float64: 1e-9}
"""The largest error allowed in a tensor, as a share of its largest entry."""
REPEATS = 3
"""A race between threads may show in only some steps."""
STATE_VECTOR = "amplitudes_in_lanes"


def dense_gates(n: int, real: bool) -> Circuit:
    """A fixed three-wire matrix between layers, and a trainable one."""
    random = np.random.default_rng(0).normal(size=(2, 8, 8))
    fixed = np.linalg.qr(random[0] if real else random[0] + 1j * random[1])[0]

    def circuit(inputs, w):
        qml.AngleEmbedding(inputs, range(n), rotation="Y")
        qml.BasicEntanglerLayers(w[:1], range(n), rotation=qml.RY)
        qml.QubitUnitary(fixed, [n - 1, 0, 2])
        generator = w[1, :2, None] * w[1, None, 1:3]
        qml.QubitUnitary(torch.matrix_exp(generator - generator.T), 1)
        qml.BasicEntanglerLayers(w[2:], range(n), rotation=qml.RY)
        return qml.state()

    return Circuit(circuit, (3, n), n)


def noisy(n: int) -> Circuit:
    def circuit(inputs, w):
        qml.AngleEmbedding(inputs, range(n))
        qml.BasicEntanglerLayers(w[:2], range(n), rotation=qml.RY)
        for wire in range(n):
            qml.AmplitudeDamping(torch.sigmoid(w[2, wire]) / 4, wire)
        qml.BasicEntanglerLayers(w[3:], range(n))
        return qml.probs([0, n - 1])

    return Circuit(circuit, (4, n), n)


# These wires and rows give a thread for each row, then ever larger teams, and then blocks that share a row.
SHAPES = [(2, 100_003), (4, 50_001), (6, 9001), (8, 3001), (8, 5), (10, 300), (13, 40), (16, 3), (20, 1)]
COMPLEX = [
    *(("reuploading", gpu_timings.reuploading, *shape) for shape in SHAPES),
    *((family.__name__, family, wires, 7) for family in families.FAMILIES for wires in (6, 14)),
    *(("dense", partial(dense_gates, real=False), *shape) for shape in [(4, 1001), (14, 2)]),
]
REAL = [
    *(("image", gpu_timings.jet_image, *shape) for shape in SHAPES),
    ("ising", gpu_timings.ising, 18, 1),
    *(("dense", partial(dense_gates, real=True), *shape) for shape in [(4, 1001), (15, 2)]),
    *(("noisy", noisy, *shape) for shape in [(3, 501), (8, 2)]),
]
CONTRACTED = [("tree", families.tree, 8, 100_003), ("chain", families.matrix_product_state, 40, 77)]


def step(layer: QuantumLayer, inputs: torch.Tensor) -> list[torch.Tensor]:
    """The output, and the gradients of a fixed mixture of it by the weights and the inputs."""
    inputs = inputs.detach().requires_grad_()
    output = layer(inputs)
    parts = (torch.view_as_real(output) if output.is_complex() else output).flatten()
    mixture = 1 + torch.arange(len(parts), dtype=torch.float64, device=parts.device).sin()
    gradients = torch.autograd.grad(parts.double() @ mixture, [layer.w, inputs], materialize_grads=True)
    return [each.detach().cpu().double() for each in (parts, *gradients)]


def compare(circuit: Circuit, rows: int, strategy: Any, dtype: torch.dtype, device: torch.device) -> dict:
    torch.manual_seed(0)
    shapes, backend = {"w": circuit.weight_shape}, NativeBackend(strategy=strategy)
    layer = QuantumLayer(circuit.function, shapes, backend=backend).to(dtype)
    inputs = 0.1 + torch.rand(rows, circuit.features, dtype=dtype)
    reference = QuantumLayer(circuit.function, shapes).double()
    reference.load_state_dict(layer.state_dict())
    expected, worst = step(reference, inputs.double()), 0.0
    layer.to(device)
    for repeat in range(REPEATS):
        own_stream = repeat == 1 and device.type == "cuda"
        with torch.cuda.stream(torch.cuda.Stream(device)) if own_stream else nullcontext():
            found = step(layer, inputs.to(device))
        for name, ours, theirs in zip(
            ("output", "weights' gradient", "inputs' gradient"), found, expected, strict=True
        ):
            error = float((ours - theirs).abs().max() / theirs.abs().max().clamp(min=1e-2))
            if not error <= TOLERANCES[dtype]:
                raise ArithmeticError(
                    f"In step {repeat + 1}, the {name} differs from the CPU's by {error:.1e}."
                )
            worst = max(worst, error)
    return {"detail": f"largest error {worst:.0e}"}


def describe_machine(device: torch.device) -> dict:
    if device.type == "cpu":
        return {"detail": "This is the CPU, so no GPU kernel is checked."}
    if not torch.cuda.is_available():
        raise RuntimeError(f"torch {torch.__version__} sees no NVIDIA card.")
    if simulator_type(device) is None:
        raise RuntimeError('The cuda extra is missing: pip install ".[cuda]"')
    return {"detail": f"{torch.cuda.get_device_name(device)}, torch {torch.__version__}"}


def cases(subject: str, device: str) -> dict[str, Callable[[], dict]]:
    """The checks of the machine, or those of one kernel, such as `complex32`."""
    place = torch.device(device)
    if subject == "machine":
        return {device: partial(describe_machine, place)}
    torch.set_num_threads(max(1, torch.get_num_threads() // 4))  # Four such processes run at once.
    dtype = torch.float32 if subject.endswith("32") else torch.float64
    groups = (
        [(REAL, STATE_VECTOR), (CONTRACTED, "contraction")]
        if "real" in subject
        else [(COMPLEX, STATE_VECTOR)]
    )
    return {
        f"{name} {wires}x{rows}": partial(compare, family(wires), rows, strategy, dtype, place)
        for group, strategy in groups
        for name, family, wires, rows in group
    }
