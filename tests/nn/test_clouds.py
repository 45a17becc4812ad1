"""The cloud networks, against circuits that are written out here and run by PennyLane."""

from itertools import product

import numpy as np
import pennylane as qml
import pytest
import torch

from qtorch.data.toys import toy_jets
from qtorch.models import Classifier
from qtorch.nn import QAE, QCGNN, DeepSets, OneParticleOneQubit, ParticleQAE, ParticleVQC, PublishedQCGNN

JETS = torch.tensor(toy_jets(60)["X"]).double()


def built(network, *arguments, **settings):
    torch.manual_seed(0)
    network = network(JETS.shape[1:], *arguments, **settings).double().eval()
    if hasattr(network, "preprocess"):
        network.preprocess.fit(JETS)
    return network


def leading(jet):
    """Each particle's share of the pT, Δη and Δφ, hardest first."""
    pt, eta, phi = jet[jet[:, 0] > 0].numpy().T
    share, turn = pt / pt.sum(), np.exp(1j * phi)
    return np.c_[share, eta - share @ eta, np.angle(turn / (share @ turn))][np.argsort(-pt)]


@pytest.mark.parametrize(
    "make",
    [
        *[lambda kind=kind: built(kind, 2) for kind in (ParticleVQC, QCGNN, DeepSets, OneParticleOneQubit)],
        lambda: built(PublishedQCGNN, 2, wires=3, particles=5),
        lambda: built(ParticleQAE, wires=4, trash=2),
        lambda: built(QAE, wires=3, trash=1),
    ],
)
def test_order_padding_and_a_turn_about_the_beam_change_nothing(make):
    network, jets = make(), JETS[:8].clone()
    jets[0], jets[1, 1:] = 0, 0  # An empty jet, and one of a single particle.
    jets[2, :3, 0] = 1000  # Equal pT.
    padding = torch.tensor([0.0, np.nan, 7.0]).expand(8, 5, 3)
    changed = torch.cat([jets + torch.tensor([0, 0, 2.0]), padding], 1)[:, torch.randperm(35)]
    expected = network(jets)
    assert expected.isfinite().all()
    assert expected.std(0).min() > 1e-6
    torch.testing.assert_close(network(changed), expected)
    torch.testing.assert_close(network(jets[1:2, :1]), expected[1:2])


def test_one_particle_one_qubit_is_the_published_circuit():
    network = built(OneParticleOneQubit, 2)
    weights, scale = network.circuit.weights.detach().numpy(), 2 * np.pi / (1 + np.exp(-1)) + 1

    @qml.qnode(qml.device("default.qubit"))
    def circuit(particles):
        for wire, (pt, eta, phi) in enumerate(particles[:10]):
            qml.RY(scale * pt * eta, wire)
            qml.RX(scale * pt * phi, wire)
        for wire in range(10):
            qml.CNOT([wire, (wire + 1) % 10])
        for wire, (about_y, about_z, about_x) in enumerate(weights.T):
            qml.Rot(0, about_y, about_z, wire)
            qml.RX(about_x, wire)
        return qml.expval(qml.Z(0))

    expected = np.array([circuit(leading(jet)) + 0.1 for jet in JETS[:3]])
    logits, labels = network(JETS[:3]).detach(), torch.tensor([0, 1, 1])
    np.testing.assert_allclose(logits[:, 1], expected, atol=1e-7)
    losses = Classifier(network, "least_squares").loss(logits, labels)
    np.testing.assert_allclose(losses, (expected - labels.numpy()) ** 2, atol=1e-7)
    assert sum(each.numel() for each in network.parameters()) == 32
    assert network.circuit.execution == "compiled"


def test_the_qcgnn_is_the_published_circuit():
    network = built(PublishedQCGNN, 2, wires=3)
    weights, index, data = network.pairs.layer.weights.detach().numpy(), range(4), range(4, 7)

    @qml.qnode(qml.device("default.qubit"))
    def circuit(particles):
        qml.StatePrep((np.arange(16) < len(particles)) / np.sqrt(len(particles)), index)
        for upload in weights:
            for number, (pt, eta, phi) in enumerate(particles):
                bits = [int(bit) for bit in f"{number:04b}"]
                for wire in data:
                    qml.ctrl(qml.RY, index, bits)(np.arctan(pt), wire)
                    qml.ctrl(qml.RX, index, bits)(eta * np.pi / 1.6, wire)
                    qml.ctrl(qml.RY, index, bits)(phi * np.pi / 1.6, wire)
            qml.StronglyEntanglingLayers(upload, data)
        strings = list(product([qml.I, qml.X], repeat=4))
        return [
            qml.expval(
                qml.sum(*(qml.prod(*(p(n) for n, p in enumerate(each)), qml.Z(wire)) for each in strings))
            )
            for wire in data
        ]

    particles = (whole := leading(JETS[0]))[whole[:, 0] > 0.025]
    assert 4 <= len(particles) < len(whole)
    expected = network.head(len(particles) * torch.tensor(np.array(circuit(particles))))
    torch.testing.assert_close(network(JETS[:1])[0], expected)
    assert network.pairs.layer.execution == "compiled"


def test_the_particle_autoencoder_is_a_swap_test():
    network = built(ParticleQAE, wires=4, trash=2)
    weights, scale = network.circuit.weights.detach().numpy(), 2 * np.pi / (1 + np.exp(-1)) + 1

    @qml.qnode(qml.device("default.qubit"))
    def fidelity(particles):
        for wire, (pt, eta, phi) in enumerate(particles[:4]):
            qml.RY(scale * pt * eta, wire)
            qml.RZ(scale * pt * phi, wire)
            qml.Rot(*weights[wire], wire)
        for pair in ((0, 1), (0, 2), (0, 3), (1, 2), (1, 3), (2, 3)):
            qml.CNOT(pair)
        qml.Hadamard(6)
        qml.CSWAP([6, 4, 2])
        qml.CSWAP([6, 5, 3])
        return qml.expval(qml.X(6))

    np.testing.assert_allclose(network(JETS[:2]).detach(), [1 - fidelity(leading(jet)) for jet in JETS[:2]])


def test_a_table_is_no_cloud():
    with pytest.raises(ValueError, match="Use data=particles"):
        ParticleVQC([16], 2)
