import copy

import pennylane as qml
import pytest
import torch

from qtorch.nn import (
    CNN,
    QCNN,
    TTN,
    VQC,
    AmplitudeEmbedding,
    AngleEmbedding,
    Brickwork,
    ConvolutionPooling,
    DirectReadout,
    ProbabilityReadout,
)

NETWORKS = {
    "reuploading": lambda **more: VQC(
        [7], 3, 3, 2, AngleEmbedding("Y", 3), reupload=True, train_scales=True, final_rotations=True, **more
    ),
    "amplitude": lambda **more: VQC(
        [7], 3, 3, 2, AmplitudeEmbedding(2.0), Brickwork(), ProbabilityReadout(2), **more
    ),
    "tree": lambda **more: VQC([7], 2, 7, 1, ansatz=TTN(), readout=DirectReadout(), **more),
    "one wire": lambda **more: VQC([7], 2, 1, 2, **more),
    "convolutional": lambda **more: QCNN([7], 3, 5, **more),
    "chain": lambda **more: QCNN([7], 3, 5, block="chain", **more),
}


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.mark.parametrize("name", NETWORKS)
def test_values_and_gradients_are_the_same_on_pennylane(name):
    native, reference = (NETWORKS[name](scaling="none", backend=each) for each in (None, "default.qubit"))
    reference.load_state_dict(native.state_dict())
    inputs, results = torch.randn(5, 7), []
    for network in (native, reference):
        logits = network(inputs)
        results.append([logits, *torch.autograd.grad(logits.sin().sum(), list(network.parameters()))])
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)
    assert "PennyLane" not in native.circuit.explain()
    assert "PennyLane" in reference.circuit.explain()
    torch.testing.assert_close(copy.deepcopy(native)(inputs), results[0][0])


def test_the_published_amplitude_model():
    network = VQC(
        [16],
        2,
        4,
        4,
        AmplitudeEmbedding(None),
        readout=DirectReadout(),
        scaling="none",
        final_rotations=False,
    )
    inputs = torch.randn(3, 16)

    @qml.qnode(qml.device("default.qubit"))
    def published(row):
        qml.AmplitudeEmbedding(row, range(4), normalize=True)
        qml.StronglyEntanglingLayers(network.circuit.weights.reshape(4, 4, 3), range(4))
        return qml.expval(qml.Z(0))

    expected = torch.stack([(1 - published(row)) / 2 for row in inputs]).float()
    torch.testing.assert_close(network(inputs).softmax(1)[:, 1], expected)


def test_an_offset_keeps_the_length_and_sign_of_the_input():
    inputs = torch.tensor([[1.0], [2.0], [-1.0], [0.0]]) * torch.randn(3)
    plain, offset = (
        VQC([3], 2, embedding=AmplitudeEmbedding(each), scaling="none")(inputs) for each in (None, 1.0)
    )
    torch.testing.assert_close(plain[1:3], plain[:1].expand(2, 2))
    assert plain.isfinite().all()
    assert torch.pdist(offset).min() > 1e-3


@pytest.mark.parametrize(("block", "count"), [("ry", 12), ("so4", 24), ("su4", 51)])
def test_a_qcnn_has_the_published_number_of_angles_and_uses_them(block, count):
    network = QCNN(
        [8], 2, 8, block, 1, embedding=AngleEmbedding(), readout=DirectReadout(), scaling="none"
    ).double()
    network(torch.randn(4, 8).double()).sum().backward()
    assert sum(each.numel() for each in network.parameters()) == count
    assert (network.circuit.weights.grad.abs() > 1e-9).sum() >= count - 6  # Some only change a phase.


@pytest.mark.parametrize(("wires", "kept"), [(8, 1), (12, 2), (5, 4), (9, 4)])
def test_pooling_leaves_the_wires_asked_for(wires, kept):
    assert len(ConvolutionPooling(kept=kept).readout(range(wires))) == kept


@pytest.mark.parametrize("shape", [(1, 9, 6), (2, 25)])
@pytest.mark.parametrize("kernel", [3, 4])
def test_the_cnn_takes_images_and_series_of_any_size(shape, kernel):
    assert CNN(shape, 3, kernel=kernel)(torch.rand(2, *shape)).shape == (2, 3)


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: VQC([4], 2, embedding=AmplitudeEmbedding(), reupload=True), "cannot reupload"),
        (lambda: VQC([4], 10, 3, readout=DirectReadout()), "takes 4 wires"),
        (lambda: VQC([9], 2, 2, reduction="resize"), "reduction=pca"),
        (lambda: VQC([4], 2, 0), "wires must be"),
        (lambda: QCNN([4], 10, 4), "needs more than 4"),
        (lambda: VQC([4], 2, 40, embedding=AmplitudeEmbedding()), "up to 16 wires"),
        (lambda: CNN([16], 2), "model=dnn"),
    ],
)
def test_an_impossible_network_says_why(build, cause):
    with pytest.raises(ValueError, match=cause):
        build()
