"""Classical networks to compare the quantum classifiers with."""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from qtorch.arguments import Count, NonNegative, checked
from qtorch.nn.preprocessing import Preprocessing, Scaling


class DNN(nn.Sequential):
    """Preprocessing, then dense layers of the widths `hidden`: (batch, *input_shape) to (batch, classes)."""

    default_lr = 0.01
    default_sparsity = 0.3

    @checked
    def __init__(
        self,
        input_shape: Sequence[int],
        classes: int,
        hidden: Sequence[Count] = (64, 64),
        dropout: NonNegative = 0.0,
        scaling: Scaling = "auto",
    ) -> None:
        preprocess = Preprocessing(input_shape, scaling)
        dense = dense_layers([math.prod(preprocess.output_shape), *hidden], classes, dropout)
        super().__init__(preprocess, nn.Flatten(), *dense)
        self.has_features = len(input_shape) == 1

    def feature_norms(self) -> Tensor:
        """The norms (features,) of the first layer's weights. Empty for images and series."""
        weights = self.get_parameter("2.weight")
        return weights.norm(dim=0) if self.has_features else weights.new_zeros(0)


class CNN(nn.Sequential):
    """Preprocessing, convolutions that each halve the resolution, then dense layers.

    It maps images (batch, channels, height, width) or series (batch, channels, times) to (batch, classes).
    With `skip`, the dense layers get the preprocessed input as well as the convolutions' output.
    """

    default_lr = 0.005

    @checked
    def __init__(
        self,
        input_shape: Sequence[int],
        classes: int,
        channels: Sequence[Count] = (16, 32),
        kernel: Count = 5,
        hidden: Sequence[Count] = (64,),
        dropout: NonNegative = 0.2,
        scaling: Scaling = "auto",
        skip: bool = False,
    ) -> None:
        if len(input_shape) not in (2, 3):
            raise ValueError(
                f"A CNN needs images or series, but this data has {math.prod(input_shape)} unordered "
                "features. Use model=dnn."
            )
        convolution = nn.Conv1d if len(input_shape) == 2 else nn.Conv2d
        preprocess = Preprocessing(input_shape, scaling)
        depth, *size = preprocess.output_shape
        layers: list[nn.Module] = []
        for width in channels:
            layers += [convolution(depth, width, kernel, stride=2, padding=kernel // 2), nn.SiLU()]
            depth, size = width, [(each - kernel % 2) // 2 + 1 for each in size]
        features = depth * math.prod(size) + (math.prod(preprocess.output_shape) if skip else 0)
        dense = dense_layers([features, *hidden], classes, dropout)
        super().__init__(preprocess, *([_BesideInput(*layers)] if skip else layers), nn.Flatten(), *dense)


class _BesideInput(nn.Sequential):
    def forward(self, inputs: Tensor) -> Tensor:
        return torch.cat([inputs.flatten(1), super().forward(inputs).flatten(1)], dim=1)


def dense_layers(widths: Sequence[int], outputs: int, dropout: float = 0.0) -> list[nn.Module]:
    """Hidden layers of SiLU units from the first of the `widths` on, and a linear map to `outputs` values."""
    layers: list[nn.Module] = []
    for before, after in pairwise(widths):
        layers += [nn.Linear(before, after), nn.SiLU(), nn.Dropout(dropout)]
    return [*layers, nn.Linear(widths[-1], outputs)]
