"""The timings of gpu.py: a training step of six circuits, in qtorch or in one of its peers."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import pennylane as qml
import torch
from families import Circuit, every_z
from timing import seconds, step_of

from qtorch import QuantumLayer
from qtorch.engine.blueprint import Blueprint
from qtorch.engine.planner import Planner

FILLED_AMPLITUDES = 2**24
"""Rows times amplitudes in a batch that fills a card."""
COMPARED_OUTPUTS = 256
"""This many of a peer's outputs must agree with qtorch's for its time to count."""


def entangling(n: int, amplitudes: bool) -> Circuit:
    embed = partial(qml.AmplitudeEmbedding, normalize=True) if amplitudes else qml.AngleEmbedding

    def circuit(inputs, w):
        embed(inputs, range(n))
        qml.StronglyEntanglingLayers(w, range(n))
        return qml.expval(qml.Z(0))

    return Circuit(circuit, (4, n, 3), 2**n if amplitudes else n)


def tracking_tree(n: int) -> Circuit:
    def circuit(inputs, w):
        qml.AngleEmbedding(inputs, range(n), rotation="Y")
        for index, pair in enumerate([(0, 1), (3, 2), (4, 5), (1, 2), (5, 2)]):
            qml.AngleEmbedding(w[2 * index : 2 * index + 2], pair, rotation="Y")
            qml.CNOT(pair)
        qml.RY(w[10], 2)
        return qml.expval(qml.Z(2))

    return Circuit(circuit, (11,), n)


def jet_image(n: int) -> Circuit:
    def circuit(inputs, w):
        qml.AmplitudeEmbedding(inputs, range(n), normalize=True)
        for column in range(len(w)):
            for wire in range(1 - column % 2, n, 2) if column else ():
                qml.CZ([wire, (wire + 1) % n])
            qml.AngleEmbedding(w[column], range(n), rotation="Y")
        return qml.expval(qml.Z(0))

    return Circuit(circuit, (13, n), 2**n)


def reuploading(n: int) -> Circuit:
    def circuit(inputs, w):
        for layer in range(len(w)):
            qml.AngleEmbedding(inputs, range(n), rotation="Y")
            qml.StronglyEntanglingLayers(w[layer : layer + 1], range(n))
        return every_z(n)

    return Circuit(circuit, (4, n, 3), n)


def ising(n: int) -> Circuit:
    def circuit(inputs, w):
        for layer in range(len(w)):
            qml.AngleEmbedding(w[layer], range(n), rotation="Y")
            for wire in range(n - 1):
                qml.CNOT([wire, wire + 1])
        terms = [qml.Z(wire) @ qml.Z(wire + 1) for wire in range(n - 1)] + [qml.X(wire) for wire in range(n)]
        return qml.expval(qml.Hamiltonian([-1.0] * len(terms), terms))

    return Circuit(circuit, (4, n), 1)


class Point(NamedTuple):
    name: str
    family: Callable[[int], Circuit]
    wires: int
    rows: int

    @property
    def label(self) -> str:
        return f"{self.name} {self.wires}x{self.rows}"

    def example(self, device: torch.device) -> tuple[Circuit, torch.Tensor, torch.Tensor]:
        """The circuit, with inputs and weights that are the same in every process."""
        circuit, generator = self.family(self.wires), torch.Generator().manual_seed(0)
        inputs = torch.rand(self.rows, circuit.features, generator=generator)
        weights = 2 * torch.pi * torch.rand(circuit.weight_shape, generator=generator)
        return circuit, inputs.to(device), weights.to(device)


USUAL = [
    Point("amplitude", partial(entangling, amplitudes=True), 4, 256),
    Point("tree", tracking_tree, 6, 8192),
    Point("image", jet_image, 10, 128),
    Point("angle", partial(entangling, amplitudes=False), 16, 16),
    Point("reuploading", reuploading, 8, 256),
    Point("ising", ising, 20, 1),
]
SIZES = {
    "usual": USUAL,
    "filled": [each._replace(rows=FILLED_AMPLITUDES >> each.wires) for each in USUAL if each.rows > 1],
    "wide": [USUAL[3]._replace(wires=wires, rows=1) for wires in range(24, 31, 2)],
}

Step = Callable[[], Any]


def torch_layer_step(
    circuit: Circuit, device: Any, inputs: torch.Tensor, weights: torch.Tensor, **options: Any
) -> Step:
    qnode = qml.QNode(circuit.function, device, **options)
    return step_of(qml.qnn.TorchLayer(qnode, {"w": circuit.weight_shape}, {"w": weights}), inputs, True)


def jax_step(circuit: Circuit, wires: int, inputs: torch.Tensor, weights: torch.Tensor) -> Step:
    import jax

    qnode = qml.QNode(circuit.function, qml.device("default.qubit", wires=wires), interface="jax")

    def loss(w, x):
        output = jax.numpy.asarray(qnode(x, w)).T
        return (output**2).mean(), output

    gradient = jax.jit(jax.grad(loss, has_aux=True))
    arrays = [jax.numpy.asarray(each.numpy(force=True)) for each in (weights, inputs)]
    return lambda: jax.block_until_ready(gradient(*arrays))[1]


def timed(step: Step, device: torch.device) -> tuple[float, torch.Tensor]:
    """Seconds for a step to finish on the device, once compiled, and its output."""
    output = step()
    output = output.cpu() if isinstance(output, torch.Tensor) else torch.tensor(np.array(output))
    wait = partial(torch.get_device_module(device).synchronize, device)
    wait()
    return seconds(lambda: (step(), wait())), output.float().flatten()


def bytes_moved(blueprints: list[Blueprint]) -> int:
    """What a step must read and write of one state and its adjoint, by the GPU's plan."""
    total = 0
    for blueprint in blueprints:
        visited = sum(stage.tiles * len(stage.places) for stage in getattr(blueprint.forward, "stages", ()))
        # A pass reads and writes one vector forward and two back. Zeroing, measuring and seeding add four.
        total += (6 * visited + 4 * blueprint.packs) * 4 << blueprint.is_complex
    return total


def copy_speed(device: torch.device) -> float:
    """Bytes read and written each second by a large copy."""
    source, target = torch.zeros(2, 1 << 27, device=device)
    return 2 * source.nbytes / timed(lambda: target.copy_(source)[:1], device)[0]


def time_qtorch(point: Point, device: torch.device) -> dict[str, Any]:
    circuit, inputs, weights = point.example(device)
    layer = QuantumLayer(circuit.function, {"w": circuit.weight_shape}, {"w": weights.cpu()}).to(device)
    with mock.patch.object(Planner, "blueprints", autospec=True, side_effect=Planner.blueprints) as planning:
        elapsed, output = timed(step_of(layer, inputs, True), device)
    result = {"ms": 1e3 * elapsed, "output": output[:COMPARED_OUTPUTS].tolist()}
    if point in SIZES["wide"] and device.type == "cuda":
        moved = bytes_moved(Planner.blueprints(*planning.call_args.args))
        result["of a copy"] = moved / elapsed / copy_speed(device)
    return result


def time_peer(peer: str, point: Point, device: torch.device, expected: list[float]) -> dict[str, Any]:
    circuit, inputs, weights = point.example(device)
    given, repeats = inputs if point.rows > 1 else inputs[0], 1
    if peer == "TorchLayer":
        step = torch_layer_step(circuit, qml.device("default.qubit", wires=point.wires), given, weights)
    elif peer == "JAX":
        step = jax_step(circuit, point.wires, given, weights)
    else:  # It runs the rows one after another, so one row's time is multiplied up.
        simulator, repeats = qml.device(peer, wires=point.wires, c_dtype=np.complex64), point.rows
        options = {"diff_method": "adjoint", "device_vjp": True}
        step = torch_layer_step(circuit, simulator, inputs[0].cpu(), weights.cpu(), **options)
    elapsed, output = timed(step, device)
    output = output[:COMPARED_OUTPUTS]
    torch.testing.assert_close(output, torch.tensor(expected[: len(output)]), atol=2e-3, rtol=2e-3)
    return {"ms": 1e3 * elapsed * repeats}


def cases(
    subject: str,
    device: str,
    sizes: Sequence[str] | None,
    only: Sequence[str] | None,
    expected: dict[str, list[float]] | None = None,
) -> dict[str, Callable[[], dict]]:
    """qtorch's timings, or a peer's at the points for which qtorch's outputs are `expected`."""
    place, names = torch.device(device), {each.name for each in USUAL}
    if not names.issuperset(only or ()):
        raise ValueError(f"--only takes these names: {', '.join(sorted(names))}")
    sizes = sizes or (["usual"] if place.type == "cpu" else list(SIZES))
    points = [each for size in sizes for each in SIZES[size] if each.name in (only or names)]
    if expected is None:
        return {each.label: partial(time_qtorch, each, place) for each in points}
    if subject == "JAX":
        import jax

        jax.devices(place.type)  # Fails if it would compute somewhere else.
    elif subject == "lightning.gpu":
        qml.device(subject, wires=1)
    timed_before = [each for each in points if each.label in expected]
    return {
        each.label: partial(time_peer, subject, each, place, expected[each.label]) for each in timed_before
    }
