"""Time the layer and the device beside PennyLane, over many kinds of work, circuits and sizes.

usage: python benchmarks/sweep.py [--quick] [--seed N] [--kinds KIND ...] [--wires MIN MAX] [--output CSV]

The peers are default.qubit and lightning.qubit in torch, and default.qubit under jax.jit for circuits that it
compiles soon enough. Their numbers are checked against the layer's. Exits with 1 if the layer or the device
is slower than the better of the two devices, or the layer is slower than jax.jit.

Each point also times its job with three torch operations in place of the circuit. That `torch_alone` shows
how much of a small step is torch's own.
"""

import argparse
import statistics
import sys
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import jobs
import numpy as np
import pandas as pd
import pennylane as qml
import torch
from points import KINDS, PLAIN, Point, plain_points, points_of
from timing import seconds

from qtorch import QuantumLayer

MAX_PEER_WIRES = 26
RATIOS = {
    "layer/best": ("layer", "best"),
    "device/best": ("qtorch.qubit", "best"),
    "layer/jit": ("layer", "jax.jit"),
}
"""Each says how many times faster the first of its pair is than the second."""


class Effort(NamedTuple):
    """How long the sweep may take.

    default.qubit stores a state for every gate, so beyond ``amplitudes`` it is timed on part of the batch.
    JAX gets circuits of up to ``jit_gates``, where each order of derivative doubles their count.
    """

    points: int
    budget: float
    amplitudes: int
    jit_gates: int


FULL, QUICK = Effort(8, 0.3, 2**20, 800), Effort(4, 0.1, 2**17, 130)


class Trial:
    """The circuit, inputs and weights of one point, and its step on each engine."""

    def __init__(self, point: Point) -> None:
        self.point, self.circuit = point, point.family(point.wires)
        self.layer = QuantumLayer(self.qnode("default.qubit"), {"w": self.circuit.weight_shape}).to(
            point.dtype
        )
        self.inputs = torch.rand(point.rows, self.circuit.features, dtype=point.dtype)
        self.tape = qml.tape.make_qscript(self.circuit.function)(self.inputs[0], self.layer.w.detach())

    def qnode(self, device: str, **options: Any) -> qml.QNode:
        tuning = {"c_dtype": np.complex64} if "lightning" in device and self.point.dtype.itemsize == 4 else {}
        made = qml.device(device, wires=self.point.wires, **tuning)
        return qml.QNode(self.circuit.function, made, shots=self.point.shots, **options)

    def first(self, rows: int) -> torch.Tensor:
        return self.inputs[:rows] if rows > 1 else self.inputs[0]

    def on_layer(self, rows: int) -> Callable[[], Any]:
        layer, weights = self.layer, self.layer.w

        def model(inputs: torch.Tensor, w: torch.Tensor) -> torch.Tensor:
            return layer(inputs) if w is weights else torch.func.functional_call(layer, {"w": w}, inputs)

        return partial(self.point.job, jobs.TORCH, model, self.first(rows), weights)

    def on_device(self, qnode: qml.QNode, rows: int) -> Callable[[], Any]:
        return partial(
            self.point.job, jobs.TORCH, _joined(qnode, torch.stack), self.first(rows), self.layer.w
        )

    def without_circuit(self) -> Callable[[], Any]:
        def model(inputs: torch.Tensor, w: torch.Tensor) -> torch.Tensor:
            return (inputs[..., 0] + w.sum()).sin()

        return partial(self.point.job, jobs.TORCH, model, self.first(self.point.rows), self.layer.w)

    def under_jit(self) -> Callable[[], Any]:
        import jax

        jax.config.update("jax_enable_x64", self.point.dtype == torch.float64)
        model = _joined(self.qnode("default.qubit", interface="jax"), jax.numpy.stack)
        job = jax.jit(partial(self.point.job, jobs.jax_calculus(), model))
        arrays = [
            jax.numpy.asarray(each.detach().numpy()) for each in (self.first(self.point.rows), self.layer.w)
        ]
        job(*arrays)  # Compiling is not timed.
        return lambda: jax.block_until_ready(job(*arrays))

    def peers(self, effort: Effort) -> Iterator[tuple[str, Callable[[], Any], int]]:
        """Each peer that can run the point, with its step and the number of rows in that."""
        point, order = self.point, jobs.ORDERS[self.point.job]
        if point.wires > MAX_PEER_WIRES:
            return
        if rows := min(point.rows, effort.amplitudes >> point.wires):
            yield "default.qubit", self.on_device(self.qnode("default.qubit"), rows), rows
        # It runs one row at a time, and has an adjoint gradient only for expectation values.
        measurements = self.tape.measurements
        has_adjoint = all(isinstance(each, qml.measurements.ExpectationMP) for each in measurements)
        if order == 0 or point.shots:
            rows = min(point.rows, 1 if order else 4)
            qnode = self.qnode("lightning.qubit", diff_method="parameter-shift" if order else None)
            yield "lightning.qubit", self.on_device(qnode, rows), rows
        elif order == 1 and has_adjoint:
            qnode = self.qnode("lightning.qubit", diff_method="adjoint", device_vjp=len(measurements) > 1)
            yield "lightning.qubit", self.on_device(qnode, 1), 1
        (decomposed,), _ = qml.device("default.qubit").preprocess_transforms()([self.tape])
        fits = point.rows << point.wires <= effort.amplitudes and not point.shots
        if fits and len(decomposed.operations) << order <= effort.jit_gates:
            yield "jax.jit", self.under_jit(), point.rows

    def check(self, name: str, found: Any, rows: int) -> None:
        """Compare an engine's numbers for the first rows with the layer's."""
        step = self.on_layer(rows)
        own = np.array([step().detach().numpy().ravel() for _ in range(12 if self.point.shots else 1)])
        # lightning.qubit adds up a wide state in single precision, which loses digits.
        share = 2e-2 if name == "lightning.qubit" and self.point.wires > 20 else 2e-3
        tolerance = 8 * own.std(0).max() + share * max(0.01, abs(own).max())  # The first part is shot noise.
        numbers = np.asarray(found.detach() if isinstance(found, torch.Tensor) else found).ravel()
        np.testing.assert_allclose(numbers, own.mean(0), rtol=0, atol=tolerance, err_msg=name)


def _joined(qnode: qml.QNode, stack: Callable) -> Callable:
    """The QNode with its list of measurements in one array, as a layer gives it."""
    return lambda inputs, w: stack(results, -1) if isinstance(results := qnode(inputs, w), list) else results


def measure(point: Point, effort: Effort) -> dict[str, Any]:
    """The milliseconds of a step on each engine, and their ratios."""
    trial, times = Trial(point), {}
    ours = {
        "layer": trial.on_layer(point.rows),
        "qtorch.qubit": trial.on_device(trial.qnode("qtorch.qubit"), point.rows),
    }
    for name, step in ours.items():
        trial.check(name, step(), point.rows)
        step()  # The device plans a circuit only when it comes again.
        times[name] = 1e3 * seconds(step, effort.budget)
    if trial.layer.execution != "compiled":
        raise RuntimeError(trial.layer.explain())
    times["torch_alone"] = 1e3 * seconds(trial.without_circuit(), effort.budget / 5)
    for name, step, rows in trial.peers(effort):
        results: list[Any] = []
        try:
            elapsed = seconds(
                lambda step=step, kept=results: kept.append(step()), effort.budget, 5 * effort.budget
            )
        except (RuntimeError, NotImplementedError) as error:
            print(f"{name} cannot run the next point: {error}", file=sys.stderr)
            continue
        times[name] = 1e3 * elapsed * point.rows / rows
        trial.check(name, results[0], rows)

    compared = times | {"best": min(times.get(name, np.inf) for name in ("default.qubit", "lightning.qubit"))}
    ratios = {label: compared.get(peer, np.inf) / compared[own] for label, (own, peer) in RATIOS.items()}
    labels = {"kind": point.kind, "family": point.family.__name__, "job": point.job.__name__}
    sizes = {"wires": point.wires, "rows": point.rows, "bits": 8 * point.dtype.itemsize, "shots": point.shots}
    numbers = {name: float(f"{value:.3g}") for name, value in (times | ratios).items() if np.isfinite(value)}
    return labels | {name: size for name, size in sizes.items() if size} | numbers


def summary(table: pd.DataFrame) -> str:
    """For each kind and ratio: the geometric mean, the worst, and the number of points that have it."""

    def cell(ratios: pd.Series) -> str:
        if (found := ratios.dropna()).empty:
            return "no peer"
        return f"{statistics.geometric_mean(found):.3g} (worst {found.min():.3g} of {len(found)})"

    ratios = table.reindex(columns=list(RATIOS))
    groups = [*ratios.groupby(table.kind, sort=False), ("all", ratios)]
    rows = [
        ["Kind", *RATIOS],
        ["---"] * 4,
        *([kind, *(cell(own[each]) for each in RATIOS)] for kind, own in groups),
    ]
    lines = [f"| {' | '.join(row)} |" for row in rows]
    if (behind := ratios["layer/jit"] < 1).any():
        gap, hopeless = (table.layer - table["jax.jit"]).max(), (table.torch_alone > table["jax.jit"]).sum()
        lines.append(
            f"The layer is slower than jax.jit at {behind.sum()} points, by up to {gap:.2f} ms. "
            f"At {hopeless} points torch is slower than that without any circuit."
        )
    return "\n".join(lines)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--quick", action="store_true", help="four points of each kind but plain, in 2 minutes"
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--kinds", nargs="+", choices=[PLAIN, *KINDS])
    parser.add_argument("--wires", type=int, nargs=2, default=(1, sys.maxsize))
    parser.add_argument("--output")
    arguments = parser.parse_args()
    effort, seed, (fewest, most) = QUICK if arguments.quick else FULL, arguments.seed, arguments.wires
    warnings.simplefilter("ignore")
    torch.manual_seed(seed)
    results = []
    for kind in arguments.kinds or [*KINDS, *([] if arguments.quick else [PLAIN])]:
        for point in plain_points(seed) if kind == PLAIN else points_of(kind, effort.points, seed):
            if fewest <= point.wires <= most:
                results.append(measure(point, effort))
                print(*(f"{key}={value}" for key, value in results[-1].items()), flush=True)
    table = pd.DataFrame(results)
    if arguments.output:
        table.to_csv(arguments.output, index=False)
    print(summary(table))
    return int((table.reindex(columns=list(RATIOS)) < 1).any(axis=None))


if __name__ == "__main__":
    sys.exit(main())
