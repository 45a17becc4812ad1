"""Measure what the sweep does not: the share of the processor's peak, width, memory and start-up.

usage: python benchmarks/scale.py [peak] [width] [chain] [memory] [start]
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from itertools import pairwise
from multiprocessing import get_context
from pathlib import Path

import families
import numba
import pennylane as qml
import torch
from llvmlite import ir
from timing import seconds, step_of

from qtorch import QuantumLayer
from qtorch.backends import NativeBackend
from qtorch.engine.kernels.primitive import primitive
from qtorch.engine.kernels.simd import PACK_BYTES, PackType, lane_sum, vector_type


def entangling(wires: int, layers: int) -> families.Circuit:
    def circuit(inputs, w):
        qml.AngleEmbedding(inputs, range(wires))
        qml.StronglyEntanglingLayers(w, range(wires))
        return families.every_z(wires)

    return families.Circuit(circuit, (layers, wires, 3), wires)


def training_step(circuit: families.Circuit, rows: int, backend: NativeBackend | None = None):
    layer = QuantumLayer(circuit.function, {"w": circuit.weight_shape}, backend=backend)
    return step_of(layer, torch.rand(rows, circuit.features), train=True)


@primitive(lambda: PackType(32))
def zero_pack(builder):
    return vector_type(ir.FloatType())(None)


@numba.njit(nogil=True)
def multiply_and_add(number, repeats):
    """Twelve independent chains of fused multiply-adds on whole registers, with no memory traffic."""
    x = zero_pack() + number
    a, b, c, d, e, f, g, h, i, j, k, m = (
        x,
        x + 1,
        x + 2,
        x + 3,
        x + 4,
        x + 5,
        -x,
        1 - x,
        2 - x,
        3 - x,
        4 - x,
        5 - x,
    )
    for _ in range(repeats):
        a, b, c, d, e, f = a * x + x, b * x + x, c * x + x, d * x + x, e * x + x, f * x + x
        g, h, i, j, k, m = g * x + x, h * x + x, i * x + x, j * x + x, k * x + x, m * x + x
    return lane_sum(a * b * c * d * e * f * g * h * i * j * k * m)


def peak() -> None:
    """Compare with every core doing nothing but multiply-adds.

    Operations are counted as if each gate were a plain 2 x 2 matrix. The engine needs fewer where it merges
    gates, so a share can exceed 100%.
    """
    threads, repeats = torch.get_num_threads(), 50_000_000
    multiply_and_add(0.5, 1)
    with ThreadPoolExecutor(threads) as pool:
        elapsed = seconds(lambda: list(pool.map(multiply_and_add, [0.5] * threads, [repeats] * threads)))
    best = threads * repeats * 12 * 2 * (PACK_BYTES // 4) / elapsed
    print(f"peak: {best / 1e9:.0f} GFLOP/s")
    for wires, rows in ((6, 4096), (10, 256), (16, 16), (22, 1)):
        # A pair of amplitudes takes 28 operations forward and 80 backward. The first layer is nearly free.
        operations = 108 * 2 ** (wires - 1) * wires * 11 * rows
        rate = operations / seconds(training_step(entangling(wires, 12), rows))
        print(f"{wires} wires, {rows} rows: {rate / 1e9:.0f} GFLOP/s, {rate / best:.0%} of that")


def width() -> None:
    for family, sizes in ((families.tree, (64, 256, 1024)), (families.matrix_product_state, (16, 64, 256))):
        times = [f"{n} wires {seconds(training_step(family(n), 1024)) * 1e3:.2f} ms" for n in sizes]
        print(f"{family.__name__}, 1,024 rows:", ", ".join(times))


def shallow(wires: int, pairs: Callable[[int], list[tuple[int, int]]], layers: int) -> families.Circuit:
    """The Ising energy after layers of rotations, each followed by CNOTs on ``pairs(layer)``."""
    terms = [qml.Z(wire) @ qml.Z(wire + 1) for wire in range(wires - 1)] + list(map(qml.X, range(wires)))
    energy = qml.Hamiltonian([-1.0] * len(terms), terms)

    def circuit(inputs, w):
        qml.AngleEmbedding(inputs, range(wires))
        for layer in range(layers):
            for wire in range(wires):
                qml.RY(w[layer, wire, 0], wire)
                qml.RZ(w[layer, wire, 1], wire)
            for pair in pairs(layer):
                qml.CNOT(pair)
        return qml.expval(energy)

    return families.Circuit(circuit, (layers, wires, 2), wires)


def staircase(wires: int, layers: int) -> families.Circuit:
    return shallow(wires, lambda _: list(pairwise(range(wires))), layers)


def ring(wires: int, layers: int) -> families.Circuit:
    return shallow(wires, lambda _: list(pairwise([*range(wires), 0])), layers)


def brickwork(wires: int, layers: int) -> families.Circuit:
    return shallow(wires, lambda layer: list(pairwise(range(wires)))[layer % 2 :: 2], layers)


def chain() -> None:
    """Wide, shallow circuits, which run as matrix product states."""
    cases = [(staircase, wires, 4, 1) for wires in (48, 250, 1000)]
    cases += [(staircase, 48, 4, 64), (staircase, 48, 6, 1), (ring, 48, 3, 1), (brickwork, 100, 8, 1)]
    for family, wires, layers, rows in cases:
        step = training_step(family(wires, layers), rows)
        times = f"first step {seconds(step, long=0):.1f} s, then {seconds(step) * 1e3:.1f} ms"
        print(f"{family.__name__}, {wires} wires, {layers} layers, {rows} rows: {times}")


def _peak_memory(wires: int, layers: int, rows: int) -> str:
    start = time.perf_counter()
    # Left to choose, the engine would run a shallow circuit without its state vector.
    training_step(entangling(wires, layers), rows, NativeBackend(strategy="amplitudes_in_lanes"))()
    gigabytes = int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e9
    elapsed = time.perf_counter() - start
    return f"{wires} wires, {layers} layers, {rows} rows: {gigabytes:.2f} GB, {elapsed:.1f} s"


def memory() -> None:
    """The peak of a whole fresh process, libraries included. It needs Linux."""
    for case in ((20, 2, 1), (20, 100, 1), (12, 2, 65536), (28, 2, 1)):
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            print(pool.submit(_peak_memory, *case).result())


def first_steps() -> None:
    for circuit in (entangling(8, 4), families.qcnn(12), families.tree(1024)):
        began = time.perf_counter()
        training_step(circuit, 256)()
        print(f"  {circuit.features} wires: {time.perf_counter() - began:.2f} s")


def start() -> None:
    with tempfile.TemporaryDirectory() as cache:
        for state in ("cold", "warm"):
            print(f"first steps with a {state} kernel cache", flush=True)
            environment = os.environ | {"NUMBA_CACHE_DIR": cache}
            subprocess.run([sys.executable, __file__, "first_steps"], env=environment, check=True)


if __name__ == "__main__":
    for name in sys.argv[1:] or ("peak", "width", "chain", "memory", "start"):
        {each.__name__: each for each in (peak, width, chain, memory, start, first_steps)}[name]()
