"""Rotations in pairs and general gates in series, against ``default.qubit``."""

from functools import partial
from unittest.mock import patch

import numpy as np
import pennylane as qml
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from qtorch import QuantumLayer
from qtorch.backends import NativeBackend
from qtorch.engine import statevector
from tests.engine.test_strategies import FEATURES, WEIGHTS, check, dtypes, measurements, seeded
from tests.reference import assert_matches, random_rows

RELABELS = [qml.CNOT, qml.CNOT, qml.CZ, qml.CZ, qml.PauliX, qml.PauliZ]


def rotation_layers(seed, wires, axes, measure):
    """Layers of rotations, between gates that change where their pairs lie and their signs.

    Each wire gets one of the ``axes``, in which "XY" stands for a rotation about X and then one about Y.
    """
    rng = np.random.default_rng(seed)
    steps = []
    for _ in range(3):
        for wire in rng.permutation(wires).tolist():
            for axis in rng.choice(axes):
                steps.append((getattr(qml, f"R{axis}"), [rng.integers(WEIGHTS + FEATURES)], [wire]))
        for kind in rng.choice(RELABELS, 2 * wires):
            steps.append((kind, [], rng.permutation(wires)[: kind.num_wires].tolist()))

    def circuit(inputs, w):
        values = [*w, *inputs]
        for kind, indices, chosen in steps:
            kind(*(values[index] for index in indices), chosen)
        if measure == "state":
            return qml.state()
        return qml.probs(range(wires)) if measure == "probs" else [qml.expval(qml.Z(q)) for q in range(wires)]

    return circuit


@pytest.mark.parametrize(
    ("axes", "way"), [(["Y"], "in pairs"), (["X", "Y"], "in pairs"), (["XY", "YX"], "in series")]
)
@pytest.mark.parametrize(("layout", "wires"), [("rows_in_lanes", 7), ("amplitudes_in_lanes", 10)])
@settings(seeded, max_examples=3)
@given(st.integers(0, 10**6), measurements, dtypes, st.sampled_from([8192, 256 * 1024]))
def test_random_layers_of_rotations(layout, wires, axes, way, seed, measure, dtype, tile):
    with patch.object(statevector, "TILE_BYTES", tile):
        layer = check(rotation_layers(seed, wires, axes, measure), wires, 2, layout, dtype)
        assert way in layer.explain()


def half_turns(inputs, w, rotations):
    qml.BasicEntanglerLayers(w, range(6), rotation=qml.RY)
    for wire in range(6):
        for index, rotation in enumerate(rotations):
            rotation(inputs[(wire + index) % 2], wire)
    qml.CNOT([0, 1])
    return qml.probs(range(6))


# One of the float32 angles next to pi has a half whose cosine rounds to zero.
ANGLES = [*(np.pi + 2.0**-22 * np.arange(-2, 3)), -np.pi, 0, 3.1]
HALF_TURNS = torch.tensor([[angle, other] for angle in ANGLES for other in (np.pi, 0.4)])


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(
    ("rotations", "way"), [([qml.RX], "in pairs"), ([qml.RY], "in pairs"), ([qml.RX, qml.RY], "in series")]
)
def test_gates_whose_diagonal_vanishes(rotations, way, dtype):
    circuit, backend = partial(half_turns, rotations=rotations), NativeBackend(strategy="rows_in_lanes")
    assert way in assert_matches(circuit, {"w": (1, 6)}, HALF_TURNS, backend=backend, dtype=dtype).explain()


def test_a_row_is_rounded_alike_whatever_the_other_rows_hold():
    circuit = partial(half_turns, rotations=[qml.RX, qml.RY])
    layer = QuantumLayer(circuit, {"w": (1, 6)}, backend=NativeBackend(strategy="rows_in_lanes"))
    ordinary = random_rows(len(HALF_TURNS), 2).float()
    mixed = torch.cat([ordinary[:1], HALF_TURNS[1:].float()])
    assert torch.equal(layer(ordinary)[0], layer(mixed)[0])
    assert "in series" in layer.explain()
