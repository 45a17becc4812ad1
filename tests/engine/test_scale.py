"""Circuits too wide for any state vector, and the choices that make them possible."""

import os
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import pennylane as qml
import pytest
import torch

from qtorch import QuantumLayer
from qtorch.engine.kernels.simd import PACK_BYTES
from tests.reference import assert_matches, random_rows


def tree_pairs(wires):
    step = 1
    while step < wires:
        yield from ((wire - step, wire) for wire in range(2 * step - 1, wires, 2 * step))
        step *= 2


@pytest.mark.parametrize("pairs", [list(tree_pairs(1024)), list(pairwise(range(256)))], ids=["TTN", "MPS"])
def test_wide_classifiers_match_the_closed_form(pairs):
    wires = len(pairs) + 1

    def circuit(inputs, w):
        qml.AngleEmbedding(inputs, range(wires), rotation="Y")
        for angles, (control, target) in zip(w, pairs, strict=True):
            qml.RY(angles[0], control)
            qml.RY(angles[1], target)
            qml.CNOT([control, target])
        return qml.expval(qml.Z(wires - 1))

    def closed_form(inputs, w):
        """Tracing out a CNOT's control multiplies the target's z by the control's, and leaves its x."""
        z, x = list(inputs.cos().T), list(inputs.sin().T)
        for angles, (control, target) in zip(w, pairs, strict=True):
            for wire, cos, sin in zip((control, target), angles.cos(), angles.sin(), strict=True):
                z[wire], x[wire] = cos * z[wire] - sin * x[wire], cos * x[wire] + sin * z[wire]
            z[target] = z[target] * z[control]
        return z[-1]

    layer = QuantumLayer(circuit, {"w": (len(pairs), 2)}, {"w": 0.02 * random_rows(len(pairs), 2, seed=1)})
    inputs = (0.02 * random_rows(3, wires)).requires_grad_()
    outputs = layer(inputs), closed_form(inputs, layer.w)
    assert outputs[1].abs().min() > 0.1
    torch.testing.assert_close(*outputs)
    torch.testing.assert_close(*(torch.autograd.grad(each.sum(), (inputs, layer.w)) for each in outputs))
    assert "tree contraction" in layer.explain()


def test_independent_groups_are_simulated_apart_even_under_one_word():
    def groups(count):
        def circuit(inputs, w):
            for first in range(0, 5 * count, 5):
                qml.AngleEmbedding(inputs, range(first, first + 5))
                qml.StronglyEntanglingLayers(w, range(first, first + 5))
            return qml.expval(qml.prod(*(qml.Z(first) for first in range(0, 5 * count, 5))))

        return circuit

    inputs = random_rows(2, 5)
    one, eight = (
        assert_matches(groups(1), {"w": (4, 5, 3)}, inputs),
        QuantumLayer(groups(8), {"w": (4, 5, 3)}),
    )
    eight.double().load_state_dict(one.state_dict())
    torch.testing.assert_close(eight(inputs), one(inputs) ** 8, atol=0, rtol=1e-9)
    assert eight.explain().count("state vector on 5 wires") == 8


def test_only_the_light_cone_is_simulated():
    def brickwork(wires):
        def circuit(inputs, w):
            qml.AngleEmbedding(inputs[:wires], range(wires))
            for layer in range(3):
                for a in range(layer % 2, wires - 1, 2):
                    qml.Rot(*w[layer], a)
                    qml.IsingXY(w[layer, 0], [a, a + 1])
            return qml.probs([0, 1])

        return circuit

    inputs = random_rows(2, 60)
    narrow, wide = (
        assert_matches(brickwork(8), {"w": (3, 3)}, inputs),
        QuantumLayer(brickwork(60), {"w": (3, 3)}),
    )
    wide.double().load_state_dict(narrow.state_dict())
    torch.testing.assert_close(wide(inputs), narrow(inputs))
    assert "outside the light cone" in wide.explain()


@pytest.mark.parametrize("measure", [lambda: qml.expval(qml.Z(0)), qml.state, qml.probs])
def test_a_circuit_that_cannot_fit_is_refused_with_its_size(measure):
    def circuit(inputs, w):
        qml.StronglyEntanglingLayers(w, range(40))
        return measure()

    with pytest.raises(MemoryError, match=r"40 entangled wires.* needs 16,384.0 GiB"):
        QuantumLayer(circuit, {"w": (6, 40, 3)})(torch.ones(1))


def test_the_number_of_threads_changes_only_rounding():
    def circuit(inputs, w):
        qml.AngleEmbedding(inputs, range(8))
        qml.StronglyEntanglingLayers(w, range(8))
        return qml.expval(qml.Z(0))

    layer, inputs, results = QuantumLayer(circuit, {"w": (3, 8, 3)}).double(), random_rows(203, 8), []
    before = torch.get_num_threads()
    for threads in (1, 3, before):
        torch.set_num_threads(threads)
        results.append(torch.autograd.grad(layer(inputs).sum(), layer.w))
        assert torch.get_num_threads() == threads
    torch.testing.assert_close(results[:2], results[1:])


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="needs an x86 processor")
@pytest.mark.parametrize(("features", "width"), [("+avx2,+fma", 32), ("+avx,+fma", 16)], ids=["AVX2", "NEON"])
def test_the_kernels_are_right_with_narrower_packs(features, width):
    if width >= PACK_BYTES:
        pytest.skip("this machine's own packs are no wider")
    environment = os.environ | {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": features}
    test = f"{Path(__file__).with_name('test_diagonal.py')}::test_all_lane_code_in_one_precision"
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", test]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
