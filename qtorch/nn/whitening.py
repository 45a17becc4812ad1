"""The inputs of an anomaly detector: features on a common scale, and their places on the Bloch sphere."""

import math
from collections.abc import Sequence

import pennylane as qml
import torch
from torch import Tensor
from torch.nn.functional import pad

from qtorch.nn.clouds import KINEMATICS, SUMMARIES, centred, cloud_features, hardest, pt_shares, summary
from qtorch.nn.embedding import Embedding
from qtorch.nn.preprocessing import Preprocessing, PreprocessingStep, Standardise

_LEAST_VARIANCE = 1e-3  # Of a direction, so that rounding errors in a redundant feature are no anomaly.
_SHIFTS = 30
_FARTHEST = 1e6  # In standard deviations. Squares of larger values could overflow.


class CloudRow(PreprocessingStep):
    """Clouds to (batch, `width`): their `summary`, then the `count` hardest particles' features.

    A particle has its share of the summed pT, its ΔR, and the cloud's further features.
    """

    def __init__(self, features: int, count: int) -> None:
        super().__init__()
        self.count, self.width = count, SUMMARIES + count * (features - 1)

    def forward(self, inputs: Tensor) -> Tensor:
        cloud = centred(inputs)
        leading = hardest(torch.cat([pt_shares(cloud[..., :1]), cloud[..., 1:]], 2), self.count)
        distance = leading[..., 1:KINEMATICS].square().sum(2, True).sqrt()
        particles = torch.cat([leading[..., :1], distance, leading[..., KINEMATICS:]], 2)
        return torch.cat([summary(cloud), particles.flatten(1)], 1)


class Whiten(PreprocessingStep):
    """(batch, ...) with so many `features` to `width` values, with every narrow direction stretched.

    The features are standardised, and each principal component whose variance is below 1 is raised to that.
    A broken correlation then stands out. Wider components stay as they are: momenta that grow together form
    one, and that is where a heavy new state shows.

    If there are more features, the last value is the length of all but the leading principal components.
    Dropping those would hide any anomaly that lies along them.
    """

    mixing: Tensor

    def __init__(self, features: int, width: int) -> None:
        super().__init__()
        self.width = width
        self.standardise, self.rest = Standardise([features]), Standardise([1])
        self.register_buffer("mixing", torch.eye(features))

    def fit(self, inputs: Tensor) -> None:
        self.standardise.fit(inputs.flatten(1))
        rows = self.standardise(inputs.flatten(1)).double()
        variances, axes = torch.linalg.eigh(rows.T @ rows / len(rows))
        scaled = axes / variances.clamp(_LEAST_VARIANCE, 1).sqrt()
        # Turning back leaves each value as close to its own feature as it can be.
        self.mixing.copy_(scaled @ axes.T if self.width == len(axes) else scaled.flip(1))
        self.rest.fit(self._rest(self._mixed(inputs)))

    def forward(self, inputs: Tensor) -> Tensor:
        values = self._mixed(inputs)
        if self.width == len(self.mixing):
            return values
        return torch.cat([values[:, : self.width - 1], self.rest(self._rest(values))], 1)

    def _mixed(self, inputs: Tensor) -> Tensor:
        return self.standardise(inputs.flatten(1)).clamp(-_FARTHEST, _FARTHEST) @ self.mixing

    def _rest(self, values: Tensor) -> Tensor:
        return values[:, self.width - 1 :].square().sum(1, True).sqrt()


class CentreOnPeak(PreprocessingStep):
    """Shifts whitened values (batch, `width`) so that zero lies where the training data is densest.

    The mean of a steeply falling spectrum lies in its tail, so the commonest events would seem far out.
    """

    peak: Tensor
    mean_closeness: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("peak", torch.zeros(width))
        self.register_buffer("mean_closeness", torch.ones(()))

    def fit(self, inputs: Tensor) -> None:
        self.peak.zero_()
        for _ in range(_SHIFTS):  # Mean shift, with a Gaussian of unit width.
            self.peak.copy_((self(inputs).square().sum(1) / -2).softmax(0) @ inputs)
        self.mean_closeness.copy_(_closeness(self(inputs)).mean())

    def forward(self, inputs: Tensor) -> Tensor:
        return inputs - self.peak


class RowPreprocessing(Preprocessing):
    """Rows of a table as they are, and clouds as their `CloudRow` with so many `particles`."""

    def __init__(self, input_shape: Sequence[int], particles: int) -> None:
        super().__init__(input_shape, "none")
        self.width = math.prod(input_shape)
        if len(input_shape) == 2:
            self.append(step := CloudRow(cloud_features(input_shape), particles))
            self.width = step.width

    def whitened(self, most: int) -> "RowPreprocessing":
        """Add `Whiten`, to at `most` so many values, and `CentreOnPeak`. It returns this module."""
        self.append(Whiten(self.width, min(self.width, most)))
        self.width = min(self.width, most)
        self.append(CentreOnPeak(self.width))
        return self

    def emphasis(self, inputs: Tensor) -> Tensor:
        """Weights (batch,) for a robust fit, which fall as 1 / (1 + r²) with the distance from the peak.

        Their mean in the training data is 1. They are all 1 unless the rows are `whitened`.
        """
        if not len(self) or not isinstance(centre := self[-1], CentreOnPeak):
            return inputs.new_ones(len(inputs))
        return _closeness(self(inputs)) / centre.mean_closeness


class SphereEmbedding(Embedding):
    """Maps the plane of up to two features to a wire's Bloch sphere, with RY and RZ.

    It is the stereographic projection: (x, y) becomes |0⟩ + (x + iy) / 2 |1⟩, normalised. So only an infinite
    value reaches |1⟩, and none turns the wire back to where ordinary events lie.
    """

    def capacity(self, wires: int) -> int:
        return 2 * wires

    def encode(self, features: Tensor, wires: int) -> Tensor:
        x, y = pad(features, (0, 2 * wires - features.shape[1])).split(wires, 1)
        polar = 2 * ((x.square() + y.square()).sqrt() / 2).atan()
        return torch.cat([polar, torch.atan2(y, x)], 1)

    def __call__(self, inputs: Tensor, wires: Sequence[int]) -> None:
        qml.AngleEmbedding(inputs[..., : len(wires)], wires, rotation="Y")
        qml.AngleEmbedding(inputs[..., len(wires) :], wires, rotation="Z")


def _closeness(offsets: Tensor) -> Tensor:
    return 1 / (1 + offsets.square().sum(1))
