import numpy as np
import pennylane as qml
import pytest
import torch
from sklearn.svm import OneClassSVM

from qtorch.nn import QAE, Autoencoder, OneClassQSVM, PublishedOneClassQSVM, PublishedQAE
from qtorch.nn.whitening import RowPreprocessing, SphereEmbedding


def background(rows, features):
    """Correlated, falling spectra."""
    torch.manual_seed(0)
    return 50 * (torch.randn(rows, features) / 2 + torch.randn(rows, 1) / 4).exp()


def trained(network, rows, steps=120):
    network.preprocess.fit(rows)
    if hasattr(network, "solve"):
        network.solve(rows, torch.ones(len(rows)))
        return network
    optimizer = torch.optim.Adam(network.parameters(), network.default_lr)
    for _ in range(steps):
        optimizer.zero_grad()
        network(rows[torch.randint(len(rows), [128])]).mean().backward()
        optimizer.step()
    return network.eval()


def test_the_autoencoder_is_the_published_swap_test():
    network, rows = PublishedQAE([4]).double(), 4 * background(3, 4).double()
    weights = network.circuit.weights.detach().numpy()

    @qml.qnode(qml.device("default.qubit"))
    def fidelity(row):
        for wire, limit in enumerate([1000, 900, 1000, 1000]):
            qml.RX(np.pi * row[wire] / limit, wire)
            qml.RY(weights[wire] / 2, wire)
        for pair in ((0, 1), (0, 2), (0, 3), (1, 2), (1, 3), (2, 3)):
            qml.CNOT(pair)
        qml.Hadamard(6)
        qml.CSWAP([6, 4, 2])
        qml.CSWAP([6, 5, 3])
        return qml.expval(qml.X(6))

    np.testing.assert_allclose(network(rows).detach(), [1 - fidelity(row) for row in rows.numpy()])
    assert sum(each.numel() for each in network.parameters()) == 4


def test_the_one_class_machine_is_scikit_learns_on_the_published_kernel():
    rows = background(40, 16).double()
    network = trained(PublishedOneClassQSVM([16], nu=0.3).double(), rows[:30])

    @qml.qnode(qml.device("default.qubit"))
    def states(x):
        for _ in range(3):
            for wire in range(8):
                qml.U3(np.full(len(x), np.pi / 2), x[:, 2 * wire], x[:, 2 * wire + 1], wire)
            for wire in range(7):
                qml.CNOT([wire, wire + 1])
            for wire in range(8):
                qml.U3(x[:, 2 * wire], x[:, 2 * wire + 1], np.zeros(len(x)), wire)
        return qml.state()

    x = rows.numpy()
    psi = states(np.tanh(0.1 * (x - x[:30].mean(0)) / x[:30].std(0)))
    kernel = abs(psi.conj() @ psi[:30].T) ** 2
    machine = OneClassSVM(kernel="precomputed", nu=0.3).fit(kernel[:30])
    expected = -np.log(machine.score_samples(kernel[30:]) / machine.dual_coef_.sum())
    np.testing.assert_allclose(network(rows[30:]), expected, atol=1e-3)


def test_the_code_length_approaches_the_von_neumann_entropy_from_above():
    rows = background(1000, 2)
    network = trained(QAE([2], input_scale=1.0), rows)

    @qml.qnode(qml.device("default.qubit"))
    def states(angles):
        SphereEmbedding()(angles, range(2))
        return qml.state()

    psi = states(network.embedding.encode(network.preprocess(rows), 2).double().numpy())
    entropy = qml.math.vn_entropy(psi.T @ psi.conj() / len(psi), [0, 1], base=2)
    assert entropy <= network(rows).mean() < entropy + 0.03


@pytest.mark.parametrize("kind", [QAE, OneClassQSVM, Autoencoder])
@pytest.mark.parametrize("distance", [12, 1e30])
def test_an_event_that_is_extreme_in_any_one_feature_stands_out(kind, distance):
    rows = background(600, 5)
    network = trained(kind([5]), rows)
    scores = network(rows.mean(0) + distance * torch.diag(rows.std(0)))
    assert scores.isfinite().all()
    assert scores.min() > network(rows).quantile(0.99)


def test_features_beyond_the_wires_are_not_hidden():
    rows = background(2000, 12)
    preprocess = RowPreprocessing([12], 4).whitened(4)
    preprocess.fit(rows)
    narrowest = torch.linalg.eigh(rows.T.corrcoef()).eigenvectors[:, 0]
    assert preprocess((rows.mean(0) + 15 * rows.std(0) * narrowest)[None]).norm() > 8


def test_trash_wires_leave_room_for_a_code():
    assert trained(QAE([3], trash=1), rows := background(200, 3), 20)(rows).mean() < 0.1
    with pytest.raises(ValueError, match="at least one of the 3 wires"):
        QAE([3], trash=3)
