"""What a network sees of a cloud of particles, whatever their order and padding.

A cloud is (batch, particles, features). Its features are pT, η and φ, and then any others. A particle whose
pT is not positive is padding.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import pad

from qtorch.nn.preprocessing import Preprocessing, PreprocessingStep, Quantiles

KINEMATICS = 3
"""pT, η and φ"""
SUMMARIES = 4
"""The length of a `summary`"""

_SOFTEST = 1e-30


def centred(cloud: Tensor) -> Tensor:
    """The cloud with η and φ taken from its axis, and with zeros for all padding."""
    present = cloud[..., :1] > 0
    cloud = torch.where(present, cloud, 0)
    pt, eta, phi = cloud[..., :KINEMATICS].split(1, 2)
    shares = pt_shares(pt)
    # The mean direction, since a jet may lie across the place where φ wraps around.
    axis = torch.atan2((shares * phi.sin()).sum(1, True), (shares * phi.cos()).sum(1, True) + _SOFTEST)
    turned = phi - axis
    offsets = eta - (shares * eta).sum(1, True), turned - math.tau * (turned / math.tau).round()
    return torch.cat([pt, *offsets, cloud[..., KINEMATICS:]], 2) * present


def pt_shares(pt: Tensor) -> Tensor:
    """Each particle's share of its cloud's summed `pt` (batch, particles, ...)."""
    return pt / pt.sum(1, True).clamp(min=_SOFTEST)


def hardest(cloud: Tensor, count: int) -> Tensor:
    """The `count` particles of highest pT in a `centred` cloud, in order, with padding if it has fewer."""
    cloud = pad(cloud, (0, 0, 0, max(0, count - cloud.shape[1])))
    for feature in reversed(range(cloud.shape[2])):  # The other features decide between equal pT.
        order = cloud[..., feature].sort(dim=1, descending=True, stable=True).indices
        cloud = cloud.gather(1, order[..., None].expand_as(cloud))
    return cloud[:, :count]


def summary(cloud: Tensor) -> Tensor:
    """(batch, 4) for a `centred` cloud: its summed pT, its size, its width in ΔR, and √(Σ pT²) / Σ pT."""
    pt, squared_distance = cloud[..., 0], cloud[..., 1:KINEMATICS].square().sum(2)
    shares = pt_shares(pt)
    width, dispersion = (shares * squared_distance).sum(1).sqrt(), shares.square().sum(1).sqrt()
    return torch.stack([pt.sum(1), (pt > 0).sum(1).to(pt.dtype), width, dispersion], 1)


class ParticleFeatures(PreprocessingStep):
    """Clouds to (batch, particles, 1 + `width`): 1 for a particle, and then its features. Padding is all 0.

    The features are pT, Δη, Δφ, the cloud's others, ΔR, and the whole cloud's `summary`, each as its rank in
    the training data. With a `count`, only so many of the hardest particles are given, in order.
    """

    def __init__(self, features: int, count: int | None = None) -> None:
        super().__init__()
        self.count, self.width = count, features + 1 + SUMMARIES
        self.of_particle, self.of_cloud = Quantiles([features + 1]), Quantiles([SUMMARIES])

    def fit(self, inputs: Tensor) -> None:
        particles, whole = self._measured(inputs)
        self.of_particle.fit(particles[particles[..., 0] > 0])
        self.of_cloud.fit(whole)

    def forward(self, inputs: Tensor) -> Tensor:
        particles, whole = self._measured(inputs)
        present = (particles[..., :1] > 0).to(particles.dtype)
        own = self.of_particle(particles.flatten(0, 1)).reshape(particles.shape)
        shared = self.of_cloud(whole)[:, None].expand(-1, particles.shape[1], -1)
        return torch.cat([present, own, shared], 2) * present

    def _measured(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        cloud = centred(inputs)
        chosen = cloud if self.count is None else hardest(cloud, self.count)
        distance = chosen[..., 1:KINEMATICS].square().sum(2, True).sqrt()
        return torch.cat([chosen, distance], 2), summary(cloud)


class CloudPreprocessing(Preprocessing):
    """`ParticleFeatures` for clouds of this `input_shape`, as a part that a model fits before it trains."""

    def __init__(self, input_shape: Sequence[int], count: int | None = None) -> None:
        super().__init__(input_shape, "none")
        self.append(step := ParticleFeatures(cloud_features(input_shape), count))
        self.width = step.width


def cloud_features(input_shape: Sequence[int]) -> int:
    """The number of each particle's features, if inputs of this shape are clouds."""
    if len(input_shape) != 2 or input_shape[1] < KINEMATICS:
        raise ValueError(
            f"This model takes particles with pT, η and φ, but an input has the shape {list(input_shape)}. "
            "Use data=particles."
        )
    return input_shape[1]
