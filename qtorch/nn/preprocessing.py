"""Scaling and reducing inputs. What is fitted lives in buffers, so it is saved with the weights."""

import logging
import math
from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool2d

from qtorch.arguments import checked

log = logging.getLogger(__name__)

Scaling = Literal["auto", "quantile", "standard", "arctan", "root", "transient", "none"]
Reduction = Literal["pca", "resize"]


class PreprocessingStep(nn.Module):
    """One stage of preprocessing."""

    def fit(self, inputs: Tensor) -> None:
        """Learn from training `inputs` (batch, ...)."""


class Standardise(PreprocessingStep):
    """(x − mean) / standard deviation, for each value of an input of this `shape`."""

    mean: Tensor
    spread: Tensor

    def __init__(self, shape: Sequence[int]) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(*shape))
        self.register_buffer("spread", torch.ones(*shape))

    def fit(self, inputs: Tensor) -> None:
        self.mean.copy_(inputs.double().mean(0))
        self.spread.copy_(_nonzero(inputs.double().std(0, correction=0)))

    def forward(self, inputs: Tensor) -> Tensor:
        return (inputs - self.mean) / self.spread


class Arctan(Standardise):
    """The arctangent of the standardised value, between ±π/2."""

    def forward(self, inputs: Tensor) -> Tensor:
        return super().forward(inputs).atan()


class Quantiles(PreprocessingStep):
    """Each feature's rank in the training data, spread evenly over ±√3, which gives unit variance.

    Units, long tails and placeholders such as −999 then make no difference. Equal values share a rank.
    """

    KNOTS = 64
    knots: Tensor
    ranks: Tensor

    def __init__(self, shape: Sequence[int]) -> None:
        super().__init__()
        self.register_buffer("knots", torch.zeros(math.prod(shape), self.KNOTS))
        self.register_buffer("ranks", torch.zeros(math.prod(shape), self.KNOTS))

    def fit(self, inputs: Tensor) -> None:
        ordered = inputs.flatten(1).T.contiguous().sort().values
        knots = ordered[:, torch.linspace(0, len(inputs) - 1, self.KNOTS).round().long()]
        below, up_to = (torch.searchsorted(ordered, knots, side=side) for side in ("left", "right"))
        self.knots.copy_(knots)
        self.ranks.copy_(((below + up_to) / len(inputs) - 1) * math.sqrt(3))

    def forward(self, inputs: Tensor) -> Tensor:
        values = inputs.flatten(1).T.clamp(self.knots[:, :1], self.knots[:, -1:]).contiguous()
        upper = torch.searchsorted(self.knots, values, side="right").clamp(max=self.KNOTS - 1)
        lower = upper - 1
        start = self.knots.gather(1, lower)
        share = (values - start) / _nonzero(self.knots.gather(1, upper) - start)
        return self.ranks.gather(1, lower).lerp(self.ranks.gather(1, upper), share).T.reshape(inputs.shape)


class Root(PreprocessingStep):
    """The signed square root of each pixel, on a common scale, so that a bright core cannot hide the rest."""

    scale: Tensor

    def __init__(self, shape: Sequence[int]) -> None:
        super().__init__()
        self.register_buffer("scale", torch.ones(()))

    def fit(self, inputs: Tensor) -> None:
        self.scale.copy_(_nonzero(inputs.abs().mean().sqrt()))

    def forward(self, inputs: Tensor) -> Tensor:
        return inputs.abs().sqrt().copysign(inputs) / self.scale


class Transient(PreprocessingStep):
    """For smooth curves from a common start: (batch, channels, times) to (batch, channels, 1 + times).

    A curve becomes the logarithm of its size, followed by its shape, so that faint curves are as legible as
    strong ones. Each value is then replaced by what the earlier ones fail to predict of it, at unit variance,
    which brings out the higher terms of the curve's Taylor series. Later values fade, since they change
    quickly from one example to the next and invite learning by heart.
    """

    FAINT = 0.06
    """Curves below this share of the median size are not enlarged further"""
    FLOOR = 1e-4
    """Nor is a residual below this share of its value's variance"""
    MEMORY = 0.12
    """The share of the series over which values fade by a factor e"""
    MAX_TIMES = 4096
    faint: Tensor
    mixing: Tensor

    def __init__(self, shape: Sequence[int]) -> None:
        super().__init__()
        if len(shape) != 2 or shape[1] > self.MAX_TIMES:
            raise ValueError(
                f"scaling=transient takes series of up to {self.MAX_TIMES} times, not the shape {shape}."
            )
        channels, values = self.output_shape = (shape[0], 1 + shape[1])
        self.standardise = Standardise(self.output_shape)
        self.register_buffer("faint", torch.ones(channels, 1))
        self.register_buffer("mixing", torch.eye(values).repeat(channels, 1, 1))

    def fit(self, inputs: Tensor) -> None:
        self.faint.copy_(_nonzero(self.FAINT * _size(inputs).median(0).values))
        self.standardise.fit(curves := self._size_and_shape(inputs))
        rows = self.standardise(curves).transpose(0, 1).double()
        steps = torch.arange(rows.shape[2], device=rows.device)
        covariance = rows.mT @ rows / len(inputs) + self.FLOOR * (steps == steps[:, None])
        fading = (-steps / (self.MEMORY * inputs.shape[2])).exp()
        self.mixing.copy_(torch.linalg.cholesky(covariance).inverse().mT * fading)

    def forward(self, inputs: Tensor) -> Tensor:
        return (self.standardise(self._size_and_shape(inputs)).transpose(0, 1) @ self.mixing).transpose(0, 1)

    def _size_and_shape(self, inputs: Tensor) -> Tensor:
        size = _size(inputs)
        return torch.cat([(size + self.FLOOR * self.faint).log(), inputs / (size + self.faint)], dim=2)


class PCA(PreprocessingStep):
    """The leading principal components, (batch, ...) to (batch, components), with a mean variance of 1."""

    mean: Tensor
    axes: Tensor

    def __init__(self, features: int, components: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(features))
        self.register_buffer("axes", torch.eye(features, components))

    def fit(self, inputs: Tensor) -> None:
        from sklearn import decomposition  # Only fitting needs it.

        rows = inputs.flatten(1)
        found = min(self.axes.shape[1], len(rows) - 1)  # So few rows span no more.
        analysis = decomposition.PCA(found, random_state=0).fit(rows.cpu().numpy())
        self.mean.copy_(rows.mean(0))
        self.axes.zero_()[:, :found] = torch.tensor(analysis.components_.T)
        self.axes /= _nonzero(self(rows).square().mean().sqrt())

    def forward(self, inputs: Tensor) -> Tensor:
        return (inputs.flatten(1) - self.mean) @ self.axes


class Resize(PreprocessingStep):
    """Averages images (batch, channels, height, width) down to `size`."""

    def __init__(self, size: tuple[int, int]) -> None:
        super().__init__()
        self.size = size

    def forward(self, inputs: Tensor) -> Tensor:
        return adaptive_avg_pool2d(inputs, self.size)


_SCALINGS = {
    "quantile": Quantiles,
    "standard": Standardise,
    "arctan": Arctan,
    "root": Root,
    "transient": Transient,
}
_USUAL_SCALINGS: dict[int, Scaling] = {1: "quantile", 2: "standard"}


class Preprocessing(nn.Sequential):
    """Scales inputs (batch, *input_shape) and reduces them to at most `width` values, of `output_shape`.

    `scaling` is "quantile", "standard", "arctan", "root", "transient" or "none". "auto" takes quantile for
    features (features,), standard for series (channels, times) and root for images (channels, height, width).
    `reduction` is "pca", or "resize" for images.
    """

    @checked
    def __init__(
        self,
        input_shape: Sequence[int],
        scaling: Scaling = "auto",
        width: int | None = None,
        reduction: Reduction = "pca",
    ) -> None:
        if scaling == "auto":
            scaling = _USUAL_SCALINGS.get(len(input_shape), "root")
        steps: list[PreprocessingStep] = [] if scaling == "none" else [_SCALINGS[scaling](input_shape)]
        shape = steps[0].output_shape if steps and isinstance(steps[0], Transient) else tuple(input_shape)
        if width is not None and math.prod(shape) > width:
            _announce_reduction(shape, width, reduction)
            if reduction == "pca":
                steps.append(PCA(math.prod(shape), width))
                shape = (width,)
            else:
                size = _image_size(shape, width)
                steps.append(Resize(size))
                shape = (shape[0], *size)
        super().__init__(*steps)
        self.output_shape = shape

    @torch.no_grad()
    def fit(self, inputs: Tensor) -> None:
        """Fit each step in turn to training `inputs` (batch, *input_shape)."""
        for step in self:
            assert isinstance(step, PreprocessingStep)
            step.fit(inputs)
            inputs = step(inputs)


def _announce_reduction(shape: Sequence[int], width: int, reduction: str) -> None:
    """Images and series are expected to shrink, but a feature that a user chose may be lost."""
    log.log(
        logging.WARNING if len(shape) == 1 else logging.INFO,
        "The circuit holds %d values, so the %d features are reduced by %s. More wires hold more.",
        width,
        math.prod(shape),
        "PCA" if reduction == "pca" else "resizing",
    )


def _image_size(shape: Sequence[int], width: int) -> tuple[int, int]:
    """The height and width of a nearly square image with at most `width` values."""
    if len(shape) != 3 or shape[0] > width:
        raise ValueError(f"Inputs of shape {shape} cannot be resized to {width} values. Use reduction=pca.")
    pixels = width // shape[0]
    # A power of two fills the amplitudes of a register exactly.
    rows = 2 ** ((pixels.bit_length() - 1) // 2) if pixels.bit_count() == 1 else math.isqrt(pixels)
    return min(rows, shape[1]), min(pixels // rows, shape[2])


def _size(series: Tensor) -> Tensor:
    return series.square().mean(2, keepdim=True).sqrt()


def _nonzero(divisor: Tensor) -> Tensor:
    return divisor.where(divisor > 0, 1)
