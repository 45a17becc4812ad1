"""Time QuantumLayer beside TorchLayer on default.qubit and lightning.qubit, over many circuits and sizes.

usage: python benchmarks/sweep.py [--seed N] [--wires MIN MAX] [--output FILE.csv]

Every point checks its outputs against the peer. Exits with 1 if a point is under 2 times the faster peer or
the geometric mean is under 30.
"""

import argparse
import random
import statistics
import sys
from collections.abc import Callable, Iterator
from itertools import cycle
from typing import NamedTuple

import numpy as np
import pandas as pd
import pennylane as qml
import torch
from families import FAMILIES, Circuit
from timing import seconds, step_of

from qtorch import QuantumLayer

BATCHES = [1, 16, 256, 4096, 65536]
POINTS_BY_WIRES = {
    2: 8,
    3: 6,
    4: 8,
    6: 8,
    8: 8,
    10: 8,
    12: 8,
    14: 6,
    16: 6,
    18: 4,
    20: 4,
    22: 2,
    24: 2,
    26: 1,
}
MAX_AMPLITUDES = 2**22
"""Rows times amplitudes at one point, unless it has a single row."""
PEER_AMPLITUDES = 2**20
"""default.qubit stores a state for every gate, so beyond this it is timed on part of the batch."""


class Point(NamedTuple):
    family: Callable[[int], Circuit]
    wires: int
    batch: int
    dtype: torch.dtype
    train: bool


def points(seed: int) -> Iterator[Point]:
    """Families in turn, with the other settings drawn at random."""
    rng = random.Random(seed)
    families = cycle(rng.sample(FAMILIES, len(FAMILIES)))
    for wires, count in POINTS_BY_WIRES.items():
        batches = [batch for batch in BATCHES if batch == 1 or batch << wires <= MAX_AMPLITUDES]
        for _ in range(count):
            dtype = rng.choice([torch.float32, torch.float64])
            yield Point(next(families), wires, rng.choice(batches), dtype, rng.random() < 0.6)


def peers(point: Point, circuit: Circuit, inputs: torch.Tensor) -> Iterator[tuple[qml.QNode, int]]:
    """Each peer that can run the point, with the number of rows to time it on."""
    rows = min(point.batch, PEER_AMPLITUDES >> point.wires)
    if rows:
        yield qml.QNode(circuit.function, qml.device("default.qubit", wires=point.wires)), rows
    precision = np.complex64 if point.dtype == torch.float32 else np.complex128
    device = qml.device("lightning.qubit", wires=point.wires, c_dtype=precision)
    tape = qml.tape.make_qscript(circuit.function)(inputs[0], torch.ones(circuit.weight_shape))
    if not point.train:
        yield qml.QNode(circuit.function, device, diff_method=None), min(point.batch, 4)
    elif all(isinstance(each, qml.measurements.ExpectationMP) for each in tape.measurements):
        # It runs one row at a time, and has an adjoint gradient only for expectation values.
        several = len(tape.measurements) > 1
        yield qml.QNode(circuit.function, device, diff_method="adjoint", device_vjp=several), 1


def measure(point: Point) -> dict:
    """Milliseconds for a step of qtorch and of each peer. What no peer can train is only evaluated."""
    circuit = point.family(point.wires)
    shapes, inputs = {"w": circuit.weight_shape}, torch.rand(point.batch, circuit.features, dtype=point.dtype)
    available = list(peers(point, circuit, inputs))
    if not available:
        return measure(point._replace(train=False))
    layer = QuantumLayer(circuit.function, shapes).to(point.dtype)
    ours = step_of(layer, inputs, point.train)
    expected = ours()
    times = {"qtorch": seconds(ours)}
    for qnode, rows in available:
        peer = qml.qnn.TorchLayer(qnode, shapes, {"w": layer.w.detach().clone()})
        step, outputs = step_of(peer, inputs[:rows] if rows > 1 else inputs[0], point.train), []
        elapsed = seconds(lambda step=step, outputs=outputs: outputs.append(step()))
        times[qnode.device.name] = elapsed * point.batch / rows
        torch.testing.assert_close(outputs[0].flatten(), expected[:rows].flatten(), atol=2e-3, rtol=2e-3)
    ratio = min(time for name, time in times.items() if name != "qtorch") / times["qtorch"]
    labels = {"family": point.family.__name__, "wires": point.wires, "batch": point.batch}
    labels |= {"bits": torch.finfo(point.dtype).bits, "mode": "train" if point.train else "infer"}
    return (
        labels
        | {name: float(f"{time * 1e3:.3g}") for name, time in times.items()}
        | {"ratio": round(ratio, 1)}
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--wires", type=int, nargs=2, default=(2, 26))
    parser.add_argument("--output")
    arguments = parser.parse_args()
    torch.manual_seed(arguments.seed)
    results = []
    for point in points(arguments.seed):
        if arguments.wires[0] <= point.wires <= arguments.wires[1]:
            result = measure(point)
            print(*(f"{key}={value}" for key, value in result.items()), flush=True)
            results.append(result)
    table = pd.DataFrame(results)
    if arguments.output:
        table.to_csv(arguments.output, index=False)
    mean = statistics.geometric_mean(table.ratio)
    print(f"{len(table)} points: geometric mean {mean:.1f}x, worst {table.ratio.min():.1f}x")
    return int(mean < 30 or table.ratio.min() < 2)


if __name__ == "__main__":
    sys.exit(main())
