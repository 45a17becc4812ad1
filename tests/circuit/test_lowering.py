"""PennyLane's gates and templates compile natively and give its state, global phase included."""

import numpy as np
import pennylane as qml
import pytest
import torch
from scipy.stats import unitary_group

from qtorch import QuantumLayer
from tests.reference import assert_matches, random_rows

WIRES = range(4)
U1, U2 = unitary_group.rvs(2, random_state=1), unitary_group.rvs(4, random_state=2)
ISING = qml.Hamiltonian([0.7, -0.4, 0.2], [qml.Z(0) @ qml.Z(1), qml.X(1), qml.Y(2) @ qml.X(3)])
STANDARD = sorted(
    (
        kind
        for kind in (
            getattr(qml, name, None) for name in qml.ops.qubit.__ops__ | qml.ops.op_math.controlled_qubit_ops
        )
        if isinstance(kind, type) and isinstance(kind.num_wires, int) and isinstance(kind.num_params, int)
    ),
    key=lambda kind: kind.__name__,
)


def unit(vector):
    return vector / torch.linalg.norm(vector)


def shaped(w, *shape):
    return w[: int(np.prod(shape))].reshape(shape)


def hermitian(w):
    matrix = torch.complex(shaped(w, 4, 4), shaped(w[16:], 4, 4))
    return matrix + matrix.mH


def block(weights, wires):
    qml.RY(weights[0], wires[0])
    qml.CRX(weights[1], wires)


def entangle(x):
    for wire in WIRES:
        qml.Rot(x[wire], 0.4 + x[wire - 1], x[wire - 2], wire)
    for wire in WIRES[:-1]:
        qml.CNOT([wire, wire + 1])


@pytest.mark.parametrize("kind", STANDARD, ids=lambda kind: kind.__name__)
def test_standard_gate_plain_inverted_and_controlled(kind):
    def circuit(inputs, w):
        entangle(inputs)
        qml.Hadamard(4)
        wires = [2, 0, 3, 1][: kind.num_wires]
        kind(*w[: kind.num_params], wires=wires)
        qml.adjoint(kind(*w[1 : 1 + kind.num_params], wires=wires))
        qml.ctrl(kind(*inputs[: kind.num_params], wires=wires), 4, control_values=0)
        return qml.state()

    assert_matches(circuit, {"w": 4}, random_rows(1, 4), on_device=True)


AFTER_ENTANGLING = {
    "MultiRZ": lambda x, w: qml.MultiRZ(w[0], [3, 0, 1]),
    "PauliRot": lambda x, w: [
        qml.PauliRot(w[i], word, WIRES) for i, word in enumerate(["YYYY", "XIYZ", "YZYY", "IIII"])
    ],
    "GlobalPhase": lambda x, w: qml.GlobalPhase(w[0]),
    "PCPhase": lambda x, w: qml.PCPhase(w[0], 3, [0, 1, 2]),
    "MultiControlledX": lambda x, w: qml.MultiControlledX(WIRES, control_values=[1, 0, 1]),
    "QubitUnitary": lambda x, w: (qml.QubitUnitary(U1, 2), qml.adjoint(qml.QubitUnitary(U2, [3, 1]))),
    "ControlledQubitUnitary": lambda x, w: qml.ControlledQubitUnitary(U2, [0, 3, 1], control_values=[0]),
    "trainable QubitUnitary": lambda x, w: qml.QubitUnitary(
        torch.matrix_exp(1j * x[0] * hermitian(w)), [2, 0]
    ),
    "DiagonalQubitUnitary": lambda x, w: qml.DiagonalQubitUnitary(torch.exp(1j * w[:4]), [1, 3]),
    "SpecialUnitary": lambda x, w: qml.SpecialUnitary(w[:15], [0, 2]),
    "pow": lambda x, w: (qml.pow(qml.RX(w[0], 0), 1.5), qml.pow(qml.X(1), 0.3), qml.pow(qml.CNOT([1, 2]), 3)),
    "prod": lambda x, w: qml.prod(qml.RX(w[0], 0), qml.CRY(x[0], [0, 1])),
    "evolve": lambda x, w: (qml.evolve(ISING, w[0]), qml.evolve(qml.X(0) @ qml.Y(2), x[0])),
    "exp": lambda x, w: (qml.exp(qml.Z(0) @ qml.X(1), 1j * w[0]), qml.exp(qml.Y(1), -0.3j)),
    "ctrl of a function": lambda x, w: qml.ctrl(qml.adjoint(block), [2, 3], [1, 0])(w, [0, 1]),
    "Barrier": lambda x, w: qml.Barrier(WIRES),
    "AngleEmbedding": lambda x, w: qml.AngleEmbedding(x, WIRES, rotation="Z"),
    "IQPEmbedding": lambda x, w: qml.IQPEmbedding(x, WIRES, n_repeats=2),
    "QAOAEmbedding": lambda x, w: qml.QAOAEmbedding(x, shaped(w, 2, 8), WIRES),
    "BasisEmbedding": lambda x, w: qml.BasisEmbedding([1, 0, 1, 1], WIRES),
    "BasisEmbedding of inputs": lambda x, w: qml.BasisEmbedding((x > 0).long(), WIRES),
    "BasicEntanglerLayers": lambda x, w: qml.BasicEntanglerLayers(shaped(w, 2, 4), WIRES),
    "StronglyEntanglingLayers": lambda x, w: qml.StronglyEntanglingLayers(shaped(w, 2, 4, 3), WIRES),
    "SimplifiedTwoDesign": lambda x, w: qml.SimplifiedTwoDesign(x, shaped(w, 2, 3, 2), WIRES),
    "RandomLayers": lambda x, w: qml.RandomLayers(shaped(w, 2, 5), WIRES),
    "GateFabric": lambda x, w: qml.GateFabric(shaped(w, 2, 1, 2), WIRES, [1, 1, 0, 0], include_pi=True),
    "ParticleConservingU1": lambda x, w: qml.ParticleConservingU1(shaped(w, 1, 3, 2), WIRES, [1, 0, 1, 0]),
    "ParticleConservingU2": lambda x, w: qml.ParticleConservingU2(shaped(w, 1, 7), WIRES, [1, 0, 1, 0]),
    "AllSinglesDoubles": lambda x, w: qml.AllSinglesDoubles(
        w[:2], WIRES, np.array([1, 1, 0, 0]), [[0, 2]], [WIRES]
    ),
    "UCCSD": lambda x, w: qml.UCCSD(w[:2], WIRES, [[0, 1, 2]], [[[0, 1], [2, 3]]], np.array([1, 1, 0, 0])),
    "kUpCCGSD": lambda x, w: qml.kUpCCGSD(shaped(w, 1, 6), WIRES, init_state=np.array([1, 1, 0, 0])),
    "ArbitraryUnitary": lambda x, w: qml.ArbitraryUnitary(w[:15], [1, 2]),
    "ArbitraryStatePreparation": lambda x, w: qml.ArbitraryStatePreparation(w[:6], [1, 2]),
    "TTN": lambda x, w: qml.TTN(WIRES, 2, block, 2, shaped(w, 3, 2)),
    "MPS": lambda x, w: qml.MPS(WIRES, 2, block, 2, shaped(w, 3, 2)),
    "MERA": lambda x, w: qml.MERA(WIRES, 2, block, 2, shaped(w, 5, 2)),
    "QFT": lambda x, w: (qml.QFT(WIRES), qml.adjoint(qml.AQFT(1, WIRES))),
    "GroverOperator": lambda x, w: (qml.FlipSign([1, 0, 1], [0, 1, 2]), qml.GroverOperator(WIRES)),
    "Permute": lambda x, w: qml.Permute([2, 0, 3, 1], WIRES),
    "ApproxTimeEvolution": lambda x, w: qml.ApproxTimeEvolution(ISING, w[0], 2),
    "TrotterProduct": lambda x, w: qml.TrotterProduct(ISING, w[0], 2, order=2),
    "CommutingEvolution": lambda x, w: qml.CommutingEvolution(
        qml.dot([1.0, 2.0], [qml.Z(0), qml.X(1)]), x[0]
    ),
    "qaoa": lambda x, w: qml.layer(lambda t: qml.qaoa.mixer_layer(t, qml.qaoa.x_mixer(WIRES)), 2, w[:2]),
    "Select": lambda x, w: qml.Select([qml.RX(w[0], 2), qml.CRY(w[1], [2, 3]), qml.Y(3)], [0, 1]),
    "SelectPauliRot": lambda x, w: qml.SelectPauliRot(np.arange(4.0), [0, 1], 2, "Y"),
    "QuantumPhaseEstimation": lambda x, w: qml.QuantumPhaseEstimation(
        qml.RX(w[0], 0), estimation_wires=[1, 2]
    ),
    "Adder": lambda x, w: qml.Adder(3, WIRES),
    "Reflection": lambda x, w: qml.Reflection(qml.RY(w[0], 1), w[1]),
    "inverse AmplitudeEmbedding": lambda x, w: qml.adjoint(
        qml.AmplitudeEmbedding(w[:4], [0, 1], normalize=True)
    ),
}


@pytest.mark.parametrize("name", AFTER_ENTANGLING)
def test_operator(name):
    apply = AFTER_ENTANGLING[name]

    def circuit(inputs, w):
        entangle(inputs)
        apply(inputs, w)
        return qml.state()

    assert_matches(circuit, {"w": 32}, random_rows(2, 4), on_device=True)


AT_THE_START = {
    "normalised": lambda x, w: qml.AmplitudeEmbedding(x, [3, 1], normalize=True),
    "checked": lambda x, w: qml.AmplitudeEmbedding(unit(x), [0, 1]),
    "padded": lambda x, w: qml.AmplitudeEmbedding(x[:3], WIRES, pad_with=0.25),
    "complex": lambda x, w: qml.StatePrep(torch.complex(x, w[:4]), [1, 2], normalize=True),
    "of weights": lambda x, w: qml.AmplitudeEmbedding(w[:16], WIRES, normalize=True),
    "not normalised": lambda x, w: qml.StatePrep(x, [0, 2]),
    "fixed": lambda x, w: qml.StatePrep(U2[0], [0, 2]),
    "Mottonen": lambda x, w: qml.MottonenStatePreparation(unit(x), [0, 2]),
}


@pytest.mark.parametrize("name", AT_THE_START)
def test_state_preparation(name):
    prepare = AT_THE_START[name]

    def circuit(inputs, w):
        prepare(inputs, w)
        qml.RY(w[0], 0)
        qml.CRX(w[1], [0, 1])
        return [qml.expval(qml.Z(1)), qml.expval(qml.Z(2) @ qml.X(0)), qml.expval(qml.Z(3))]

    assert_matches(circuit, {"w": 16}, random_rows(2, 4), on_device=True)


def test_swap_test_of_two_embeddings_gives_the_overlap():
    def circuit(inputs, w):
        qml.AmplitudeEmbedding(inputs, [1, 2], normalize=True)
        qml.AmplitudeEmbedding(w, [3, 4], normalize=True)
        qml.Hadamard(0)
        qml.CSWAP([0, 1, 3])
        qml.CSWAP([0, 2, 4])
        return qml.expval(qml.X(0))

    layer, inputs = QuantumLayer(circuit, {"w": 4}).double(), random_rows(3, 4)
    torch.testing.assert_close(layer(inputs), torch.cosine_similarity(inputs, layer.w[None]) ** 2)


def test_basis_embedding_of_inputs():
    def circuit(inputs):
        qml.BasisEmbedding(inputs, range(3))
        return qml.probs(range(3))

    layer = QuantumLayer(circuit, {})
    assert layer(torch.tensor([[1, 0, 1], [0, 1, 1]])).argmax(1).tolist() == [5, 3]
    assert layer.execution == "compiled"
    with pytest.raises(ValueError, match="0s and 1s"):
        layer(torch.tensor([[2, 0, 1]]))


def test_any_wire_labels():
    def circuit(inputs, w):
        qml.AngleEmbedding(inputs, ["b", 7, "x"])
        qml.CRY(w, [7, "b"])
        return qml.probs()

    assert_matches(circuit, {"w": 1}, random_rows(2, 3), on_device=True)
    assert_matches(
        circuit, {"w": 1}, random_rows(2, 3), device=qml.device("default.qubit", wires=[7, "a", "x", "b"])
    )


@pytest.mark.parametrize("reset", [False, True])
def test_mid_circuit_measurement(reset):
    def circuit(inputs, w):
        entangle(inputs)
        first, second = qml.measure(0, reset=reset), qml.measure(1)
        qml.cond(first, qml.RY, qml.RX)(w[0], 2)
        qml.cond(first & ~second, qml.Rot)(*w, 3)
        qml.CRY(w[1], [2, 0])
        return [
            qml.expval(qml.Z(0)),
            qml.probs([2, 3]),
            qml.expval(first),
            qml.probs(op=second),
            qml.var(first + 2 * second),
        ]

    assert_matches(circuit, {"w": 3}, random_rows(2, 4), on_device=True)


def test_a_computed_matrix_must_be_unitary():
    def circuit(inputs, w):
        qml.QubitUnitary(w, 0)
        return qml.expval(qml.Z(0))

    with pytest.raises(ValueError, match="not unitary"):
        QuantumLayer(circuit, {"w": (2, 2)})(torch.ones(1))
