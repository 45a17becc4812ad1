"""The variational quantum classifier."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import pennylane as qml
import torch
from torch import Tensor, nn

from qtorch.arguments import Count, Layers, NonNegative, Number, Wires, checked
from qtorch.nn.ansatz import Ansatz, StronglyEntangling
from qtorch.nn.embedding import AngleEmbedding, Embedding
from qtorch.nn.layer import QuantumLayer
from qtorch.nn.preprocessing import Preprocessing, Reduction, Scaling
from qtorch.nn.readout import ExpectationReadout, Readout

_MAX_AUTOMATIC_WIRES = 6
_ANGLE_SCALE = 0.03  # Small, so that the model starts nearly linear and gains detail as the data demands.


def choose_wires(wires: int | None, embedding: Embedding, input_shape: Sequence[int]) -> int:
    """`wires` if given. Otherwise one for each feature, or as many as hold the amplitudes, up to six."""
    if wires is not None:
        return wires
    features = math.prod(input_shape)
    if embedding.repeatable:
        return min(max(features, 2), _MAX_AUTOMATIC_WIRES)
    widths = range(2, _MAX_AUTOMATIC_WIRES)
    return next((each for each in widths if embedding.capacity(each) >= features), _MAX_AUTOMATIC_WIRES)


class VQC(nn.Module):
    """Preprocessing, an embedding, layers of an ansatz and a readout: (batch, *input_shape) to logits.

    The defaults are those of `model=vqc_angle`.

    Args:
        input_shape: The shape of one input.
        classes: The number of logits.
        wires: The circuit's width. Inputs that the embedding cannot hold are reduced, with a warning.
        layers: How often the ansatz is repeated, with weights of its own each time.
        embedding, ansatz, readout: By default `AngleEmbedding`, `StronglyEntangling` and
            `ExpectationReadout`.
        reupload: Whether the embedding comes before every layer, or only the first. By default it does,
            unless it sets the whole state, as `AmplitudeEmbedding` does.
        input_scale: What the preprocessed features are multiplied by. By default 0.03 (radians) if the
            scales are trained, and otherwise 1.
        train_scales: Whether each feature's scale is trained, separately for each upload. By default it is,
            unless the embedding sets the whole state.
        initial_spread: The standard deviation of the initial angles in radians. None draws them in [0, 2π).
        final_rotations: Whether a trainable RY precedes the measurement of each wire.
        scaling, reduction: As for `Preprocessing`, which must be fitted before use.
        backend: As for `QuantumLayer`.
    """

    default_lr = 0.02
    default_sparsity = 0.15

    @checked
    def __init__(
        self,
        input_shape: Sequence[int],
        classes: Count,
        wires: Wires | None = None,
        layers: Layers = 4,
        embedding: Embedding | None = None,
        ansatz: Ansatz | None = None,
        readout: Readout | None = None,
        reupload: bool | None = None,
        input_scale: Number | None = None,
        train_scales: bool | None = None,
        initial_spread: NonNegative | None = 0.3,
        final_rotations: bool = True,
        scaling: Scaling = "auto",
        reduction: Reduction = "pca",
        backend: Any = None,
    ) -> None:
        super().__init__()
        self.embedding = embedding or AngleEmbedding()
        self.ansatz = ansatz or StronglyEntangling()
        self.readout = readout or ExpectationReadout()
        reupload = self.embedding.repeatable if reupload is None else reupload
        train_scales = self.embedding.repeatable if train_scales is None else train_scales
        if input_scale is None:
            input_scale = _ANGLE_SCALE if train_scales else 1.0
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
        return self.embedding.encode(uploads.flatten(0, 1), self.wires).reshape(features.shape[0], -1)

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
