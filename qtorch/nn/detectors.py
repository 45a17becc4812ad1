"""Networks that learn a background, and map inputs (batch, ...) to anomaly scores (batch,).

An input is a row of features or a cloud of particles. A higher score is more anomalous.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any

import numpy as np
import pennylane as qml
import torch
from pydantic import Field
from sklearn.svm import OneClassSVM
from torch import Tensor, nn
from torch.nn.functional import softplus

from qtorch.arguments import Count, Layers, Positive, Share, Whole, checked
from qtorch.nn.ansatz import Ansatz, Brickwork
from qtorch.nn.baselines import dense_layers
from qtorch.nn.cloud_networks import Particles
from qtorch.nn.embedding import Embedding
from qtorch.nn.kernel import KernelMachine
from qtorch.nn.layer import QuantumLayer
from qtorch.nn.whitening import RowPreprocessing, SphereEmbedding

ListedWires = Annotated[Whole, Field(ge=1, le=16)]

_MAX_AUTOMATIC_WIRES = 8
_MOST_DENSE_INPUTS = 256
_LEAST_SPREAD = 0.1  # Of a decoded feature. One with few distinct values would otherwise take over the score.
_LEAST_FIDELITY = 1e-9


class QAE(nn.Module):
    """A quantum autoencoder. Its circuit learns to gather the background's states in few readings.

    By default the code has a variable length, as in Schumacher's compression: each reading of the wires has a
    trained length in bits, and the score is an event's expected length. With `trash` wires the code has a
    fixed length, and the score is the probability that these do not all read zero. That score cannot see an
    anomaly that lies along a direction which the other wires keep.

    Args:
        input_shape: (features,), or (particles, features).
        wires: By default one for each feature, up to eight. Each holds up to two.
        layers: How often the `ansatz` is repeated. By default it is `Brickwork`.
        input_scale: Radians for each standard deviation, near the background's peak. A wire saturates,
            so a larger scale can miss an event that is extreme in one feature alone.
        particles: How many of a cloud's hardest are used, besides its summary.
    """

    default_lr = 0.1

    @checked
    def __init__(
        self,
        input_shape: Sequence[int],
        wires: ListedWires | None = None,
        layers: Layers = 4,
        trash: Count | None = None,
        input_scale: Positive = 0.25,
        ansatz: Ansatz | None = None,
        particles: Particles = 4,
        backend: Any = None,
    ) -> None:
        super().__init__()
        self.embedding = embedding = SphereEmbedding()
        self.preprocess, self.wires = _whitened_for(embedding, input_shape, particles, wires)
        self.input_scale = input_scale
        gates, register = ansatz or Brickwork(), range(self.wires)
        measured = register if trash is None else trash_wires(self.wires, trash)

        def circuit(inputs: Tensor, weights: Tensor) -> Any:
            embedding(inputs, register)
            for layer in range(layers):
                gates.apply_layer(weights[layer], register, layer)
            return qml.probs(measured)

        shapes = {"weights": (layers, gates.weight_count(register))}
        self.circuit = QuantumLayer(circuit, shapes, partial(nn.init.normal_, std=0.05), backend)
        self.code = nn.Parameter(torch.zeros(2**self.wires)) if trash is None else None

    def forward(self, inputs: Tensor) -> Tensor:
        """(batch, *input_shape) to scores (batch,)."""
        readings = self.circuit(self.embedding.encode(self.preprocess(inputs) * self.input_scale, self.wires))
        if self.code is None:
            return infidelity(readings)
        return _normalised(readings) @ self.code.log_softmax(0) / -math.log(2)


class Autoencoder(nn.Module):
    """The classical twin of `QAE`: a variational autoencoder, whose score is also a length in bits.

    That is the cost of an event's `latent` code, plus that of what the decoder gets wrong. Training samples
    the code, and scoring takes its mean. `hidden` are the widths of the encoder's layers and the decoder's.
    """

    default_lr = 0.01

    @checked
    def __init__(
        self,
        input_shape: Sequence[int],
        latent: Count = 3,
        hidden: Sequence[Count] = (32, 32),
        particles: Particles = 4,
    ) -> None:
        super().__init__()
        self.preprocess = RowPreprocessing(input_shape, particles).whitened(_MOST_DENSE_INPUTS)
        width = self.preprocess.width
        self.encoder = nn.Sequential(*dense_layers([width, *hidden], 2 * latent))
        self.decoder = nn.Sequential(*dense_layers([latent, *reversed(hidden)], width))
        self.spreads = nn.Parameter(torch.zeros(width))

    def forward(self, inputs: Tensor) -> Tensor:
        """(batch, *input_shape) to scores (batch,)."""
        features = self.preprocess(inputs)
        mean, blur = self.encoder(features).chunk(2, 1)
        blur = blur.sigmoid() + 1e-4
        code = mean + blur * torch.randn_like(mean) if self.training else mean
        spreads = softplus(self.spreads) + _LEAST_SPREAD
        of_code = (mean.square() + blur.square() - 1) / 2 - blur.log()
        of_errors = ((features - self.decoder(code)) / spreads).square() / 2 + (spreads * math.tau**0.5).log()
        return (of_code.sum(1) + of_errors.sum(1)) / math.log(2)


class OneClassMachine(KernelMachine):
    """A one-class SVM on a fidelity kernel. At most a share `nu` of the training events lie outside its edge.

    The score is −ln of an event's weighted mean fidelity with the support vectors.
    """

    def __init__(self, gates: Embedding, wires: int, nu: float, max_rows: int, backend: Any) -> None:
        super().__init__(gates, wires, max_rows, backend)
        self.nu = nu

    def forward(self, inputs: Tensor) -> Tensor:
        """(batch, *input_shape) to scores (batch,), once `solve` has fitted the machine."""
        return -self.sums(inputs)[:, 0].clamp(min=_LEAST_FIDELITY).log()

    @torch.no_grad()
    def solve(self, inputs: Tensor, weights: Tensor) -> None:
        """Fit the machine to background `inputs` (N, *input_shape) with positive `weights` (N,)."""
        points = self.points(encoded := self.encode(inputs))
        machine = OneClassSVM(kernel="precomputed", nu=self.nu)
        machine.fit(self._gram(points), sample_weight=weights.cpu().double().numpy())
        coefficients = np.zeros((len(inputs), 1))
        coefficients[machine.support_, 0] = machine.dual_coef_[0] / machine.dual_coef_.sum()
        self._keep(encoded, points, coefficients, np.zeros(0))


class OneClassQSVM(OneClassMachine):
    """A `OneClassMachine` on whitened features. The other arguments are those of `QAE`.

    The kernel grows with the square of the training set, so a `Detector` gives it at most `max_rows`.
    """

    @checked
    def __init__(
        self,
        input_shape: Sequence[int],
        wires: ListedWires | None = None,
        embedding: Embedding | None = None,
        input_scale: Positive = 0.35,
        nu: Share = 0.9,
        max_rows: Count = 2000,
        particles: Particles = 4,
        backend: Any = None,
    ) -> None:
        gates = embedding or SphereEmbedding()
        preprocess, wires = _whitened_for(gates, input_shape, particles, wires)
        super().__init__(gates, wires, nu, max_rows, backend)
        self.preprocess, self.input_scale = preprocess, input_scale

    def encode(self, inputs: Tensor) -> Tensor:
        return self.embedding.encode(self.preprocess(inputs) * self.input_scale, self.wires)


def trash_wires(wires: int, trash: int) -> range:
    """The last `trash` of so many `wires`."""
    if trash >= wires:
        raise ValueError(f"trash is {trash}, but must leave at least one of the {wires} wires for the code.")
    return range(wires - trash, wires)


def infidelity(readings: Tensor) -> Tensor:
    """The probability (batch,) of any reading but zero, from those of all `readings` (batch, 2ⁿ)."""
    return _normalised(readings)[:, 1:].sum(1)


def _normalised(readings: Tensor) -> Tensor:
    """Error mitigation and the linear ablation give negative values, which training would seek out."""
    return readings.abs() / readings.abs().sum(1, True)


def _whitened_for(
    embedding: Embedding, input_shape: Sequence[int], particles: int, wires: int | None
) -> tuple[RowPreprocessing, int]:
    """Preprocessing that gives no more values than the wires hold, and their number."""
    rows = RowPreprocessing(input_shape, particles)
    wires = wires or min(rows.width, _MAX_AUTOMATIC_WIRES)
    return rows.whitened(embedding.capacity(wires)), wires
