"""The variational quantum classifier."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import pennylane as qml
import torch
from torch import Tensor, nn

from qtorch.checks import require_positive
from qtorch.nn.ansatz import Ansatz, StronglyEntangling
from qtorch.nn.embedding import AngleEmbedding, Embedding
from qtorch.nn.layer import QuantumLayer
from qtorch.nn.preprocessing import Preprocessing
from qtorch.nn.readout import ExpectationReadout, Readout

_MAX_AUTOMATIC_WIRES = 6


def choose_wires(wires: int | None, embedding: Embedding, input_shape: Sequence[int]) -> int:
    """`wires` if given. Otherwise one for each feature, or as many as hold the amplitudes, up to six."""
    if wires is not None:
        require_positive(wires=wires)
        return wires
    features = math.prod(input_shape)
    if embedding.repeatable:
        return min(max(features, 2), _MAX_AUTOMATIC_WIRES)
    widths = range(2, _MAX_AUTOMATIC_WIRES)
    return next((each for each in widths if embedding.capacity(each) >= features), _MAX_AUTOMATIC_WIRES)


class VQC(nn.Module):
    """Preprocessing, an embedding, layers of an ansatz and a readout: (batch, *input_shape) to logits.

    Args:
        input_shape: The shape of one input.
        classes: The number of logits.
        wires: The circuit's width. Inputs that the embedding cannot hold are reduced.
        layers: How often the ansatz is repeated, with weights of its own each time.
        reupload: Whether the embedding comes before every layer, or only the first.
        input_scale: What the preprocessed features are multiplied by; for angles, in radians.
        train_scales: Whether each feature's scale is trained, separately for each upload.
        initial_spread: The standard deviation of the initial angles in radians. None draws them in [0, 2π).
        final_rotations: Whether a trainable RY precedes the measurement of each wire.
        scaling, reduction: As for `Preprocessing`, which must be fitted before use.
        backend: As for `QuantumLayer`.
    """

    def __init__(
        self,
        input_shape: Sequence[int],
        classes: int,
        wires: int | None = None,
        layers: int = 4,
        embedding: Embedding | None = None,
        ansatz: Ansatz | None = None,
        readout: Readout | None = None,
        reupload: bool = False,
        input_scale: float = 1.0,
        train_scales: bool = False,
        initial_spread: float | None = None,
        final_rotations: bool = False,
        scaling: str = "auto",
        reduction: str = "pca",
        backend: Any = None,
    ) -> None:
        super().__init__()
        require_positive(layers=layers, classes=classes)
        self.embedding = embedding or AngleEmbedding()
        self.ansatz = ansatz or StronglyEntangling()
        self.readout = readout or ExpectationReadout()
        if reupload and not self.embedding.repeatable:
            raise ValueError(f"{type(self.embedding).__name__} sets the whole state, so it cannot reupload.")
        self.wires = choose_wires(wires, self.embedding, input_shape)
        self.classes, self.layers, self.reupload = classes, layers, reupload
        self.initial_spread, self.final_rotations = initial_spread, final_rotations

        self.preprocess = Preprocessing(input_shape, scaling, self.embedding.capacity(self.wires), reduction)
        shape = (layers if reupload else 1, math.prod(self.preprocess.output_shape))
        scales = torch.full(shape, float(input_scale))
        self.scales = nn.Parameter(scales) if train_scales else nn.Buffer(scales)
        self.circuit = self.build_circuit(layers, backend)
        self.head = self.readout.head(self.ansatz.readout(range(self.wires)), classes)

    def forward(self, inputs: Tensor) -> Tensor:
        """(batch, *input_shape) to logits (batch, classes)."""
        return self.head(self.circuit(self.encode(self.preprocess(inputs))))

    def encode(self, features: Tensor) -> Tensor:
        """The circuit's inputs (batch, uploads × width) for preprocessed `features`."""
        uploads = features.flatten(1)[:, None] * self.scales
        return self.embedding.encode(uploads.flatten(0, 1), self.wires).reshape(len(features), -1)

    def feature_norms(self) -> Tensor:
        """How strongly each feature is used: the norms (features,) of the trained scales, if any."""
        return self.scales.norm(dim=0) if self.scales.requires_grad else self.scales.new_zeros(0)

    def build_circuit(self, layers: int, backend: Any = None) -> QuantumLayer:
        """A fresh circuit with the first `layers` layers of this classifier."""
        # The circuit closes over these and not over the module, whose every change would force a new trace.
        embedding, ansatz, readout, classes = self.embedding, self.ansatz, self.readout, self.classes
        wires, uploads = range(self.wires), layers if self.reupload else 1
        measured = ansatz.readout(wires)

        def circuit(inputs: Tensor, weights: Tensor, **final: Tensor) -> Any:
            width = inputs.shape[-1] // uploads
            for layer in range(layers):
                if layer < uploads:
                    embedding(inputs[..., layer * width : (layer + 1) * width], wires)
                ansatz.apply_layer(weights[layer], wires, layer)
            if final:
                qml.AngleEmbedding(final["rotations"], measured, rotation="Y")
            return readout.measure(measured, classes)

        shapes: dict[str, tuple[int, ...]] = {"weights": (layers, ansatz.weight_count(wires))}
        if self.final_rotations:
            shapes["rotations"] = (len(measured),)
        spread = self.initial_spread
        initialise = None if spread is None else partial(nn.init.normal_, std=spread)
        return QuantumLayer(circuit, shapes, initialise, backend)
