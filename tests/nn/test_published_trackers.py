import numpy as np
import pennylane as qml
import pytest
import torch

from qtorch.data.tracking.graph_building import split_sectors
from qtorch.data.tracking.graph_features import to_features
from qtorch.nn import CZMPS, CZTTN, Circuit10, Circuit19, EdgeTTN, HepTrkX, HybridBlock, PolarHepTrkX


def test_the_2020_test_vector():
    network = EdgeTTN()
    network.circuit.weights.data = 0.3 * torch.arange(1.0, 12)[None]
    assert network.probability(0.1 * torch.arange(1.0, 7)[None]).item() == pytest.approx(0.621139, abs=1e-6)


@pytest.fixture(scope="module")
def sector(events):
    return split_sectors(events[0], 8, 2)[3]


def test_the_2020_model_takes_the_outer_hit_first(sector):
    network = EdgeTTN(phi_sectors=8)
    angles = [
        [2 * np.pi * r / 1000, 8 * phi + np.pi, 2 * np.pi * abs(z) / 1200]
        for r, phi, z in sector.hits[sector.edges[::-1, 0]]
    ]
    expected = network.probability(torch.tensor(angles).float().reshape(1, 6))
    torch.testing.assert_close(network(to_features(sector))[:1].sigmoid(), expected)


def test_a_model_of_sectors_refuses_a_whole_event(events):
    with pytest.raises(ValueError, match="one of 8 φ sectors"):
        EdgeTTN(phi_sectors=8)(to_features(events[0]))


def circuit_10(angles):
    for layer in range(4):
        for wire in range(4 * bool(layer)):
            qml.CZ([wire, (wire + 1) % 4])
        for wire in range(4):
            qml.RY(next(angles), wire)
    return range(4)


def circuit_19(angles):
    for _ in range(3):
        for gate in (qml.RX, qml.RZ):
            for wire in range(4):
                gate(next(angles), wire)
        turns = [next(angles) / np.pi for _ in range(4)]
        for wire in (3, 2, 1, 0):
            flipped = (np.eye(4) - qml.CNOT.compute_matrix()) / 2  # The projector on its eigenvalue −1
            power = np.eye(4) + (np.exp(1j * np.pi * turns[wire]) - 1) * flipped
            qml.QubitUnitary(power, [wire, (wire + 1) % 4])
    return range(4)


def funnel(*pairs):
    def gates(angles):
        for pair in pairs:
            for wire in pair:
                qml.RY(next(angles), wire)
            qml.CZ(pair)
        qml.RY(next(angles), 3)
        return [3]

    return gates


@pytest.mark.parametrize(
    ("ansatz", "gates"),
    [
        (Circuit10(), circuit_10),
        (Circuit19(), circuit_19),
        (CZMPS(), funnel((0, 1), (1, 2), (2, 3))),
        (CZTTN(), funnel((0, 1), (2, 3), (1, 3))),
    ],
)
def test_the_2021_blocks_gate_for_gate(ansatz, gates):
    block, inputs = (
        HybridBlock(7, 2, ansatz=ansatz).double().requires_grad_(False),
        torch.randn(5, 7).double(),
    )
    angles = iter(block.circuits.weights[0].tolist())

    @qml.qnode(qml.device("default.qubit"))
    def reference():
        qml.AngleEmbedding(np.pi * block.to_angles(inputs).sigmoid().numpy(), range(4), rotation="Y")
        return [qml.expval(qml.Z(wire)) for wire in gates(angles)]

    torch.testing.assert_close(block(inputs), block.to_outputs(torch.tensor(np.transpose(reference()))))
    assert next(angles, None) is None


def test_heptrkx_agrees_with_its_matrix_form(sector):
    network, graph = HepTrkX(hidden=64, rounds=2, phi_sectors=8), to_features(sector)
    x = torch.tensor(sector.hits / (1000, np.pi / 8, 1000)).float()
    starts, ends = torch.eye(len(x))[graph.edges]
    h = torch.cat([network.input_network(x).tanh(), x], 1)
    for _ in range(3):
        logits = network.edge_network(torch.cat([starts @ h, ends @ h], 1))
        e = logits.sigmoid()
        messages = [(e * ends).T @ starts @ h, (e * starts).T @ ends @ h]
        h = torch.cat([network.node_network(torch.cat([*messages, h], 1)).tanh(), x], 1)
    torch.testing.assert_close(network(graph), logits)


def test_polar_heptrkx_starts_from_the_differences_of_its_hits(sector):
    network = PolarHepTrkX(phi_sectors=8)
    r, _, z = sector.hits.T
    eta = -np.log(np.tan(np.arctan2(r, z) / 2))
    np.testing.assert_allclose(network.inputs(to_features(sector))[:, 2], 2 * eta, atol=1e-5)
    logits = network.edge_network(torch.randn(5, 67).repeat(1, 2))
    torch.testing.assert_close(logits, logits[:1].expand(5, 1), atol=1e-4, rtol=0)
