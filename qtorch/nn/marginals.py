"""Maps between each column's own units and a common scale, on which a generator works."""

import numpy as np
import torch
from scipy import special, stats
from torch import Tensor, nn

_KNOTS = 1025
_REACH = 4.5  # In standard deviations. One event in 300,000 lies beyond it on each side.
_POWER_REACH = 4.0  # That of the generators, so that ⟨Z⟩ = ±1 is the range of the data.


def weighted_quantiles(values: np.ndarray, weights: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """The quantiles (levels,) of `values` (N,), interpolated. The `weights` (N,) may have either sign."""
    order = np.argsort(values, kind="stable")
    below = np.maximum.accumulate(weights[order].cumsum() - weights[order] / 2)
    return np.interp(levels, below / weights.sum(), values[order])


class NormalScores(nn.Module):
    """Maps each column of (batch, columns) to a standard normal variable by its rank, and back.

    A value that repeats, such as a count or a placeholder, has a whole interval of scores. So it comes back
    exactly, and as often as it occurs.
    """

    def __init__(self, columns: int) -> None:
        super().__init__()
        self.knots = nn.Buffer(torch.linspace(-_REACH, _REACH, _KNOTS).repeat(columns, 1))
        self.is_whole = nn.Buffer(torch.zeros(columns, dtype=torch.bool))

    def fit(self, values: Tensor, weights: Tensor) -> None:
        """Learn from `values` (N, columns) with `weights` (N,)."""
        levels, shares = special.ndtr(np.linspace(-_REACH, _REACH, _KNOTS)), weights.double().cpu().numpy()
        knots = [
            _without_false_values(weighted_quantiles(column, shares, levels), column)
            for column in values.double().cpu().numpy().T
        ]
        self.knots.copy_(torch.tensor(np.array(knots)))
        self.is_whole.copy_((values == values.round()).all(0))

    def forward(self, values: Tensor, spread_ties: bool = True) -> Tensor:
        """The scores (batch, columns). A repeated value gets a random one of its own, or else the middle."""
        columns = values.T.clamp(self.knots[:, :1], self.knots[:, -1:]).contiguous()
        below, up_to = (torch.searchsorted(self.knots, columns, side=side) for side in ("left", "right"))
        lower = (up_to - 1).clamp(max=_KNOTS - 2)
        start, end = self.knots.gather(1, lower), self.knots.gather(1, lower + 1)
        scores = _score(lower + ((columns - start) / (end - start)).nan_to_num())
        first, last = (torch.special.ndtr(_score(place - 0.5)) for place in (below, up_to))
        tied = torch.special.ndtri(first.lerp(last, torch.rand_like(first) if spread_ties else 0.5))
        return torch.where(up_to - below > 1, tied.clamp(-_REACH, _REACH), scores).T

    def inverse(self, scores: Tensor) -> Tensor:
        """The values (batch, columns) that have these `scores`."""
        places = ((scores.T / _REACH + 1) / 2).clamp(0, 1) * (_KNOTS - 1)
        lower = places.long().clamp(max=_KNOTS - 2)
        before, start, end, after = (
            self.knots.gather(1, (lower + step).clamp(0, _KNOTS - 1)) for step in (-1, 0, 1, 2)
        )
        share = places - lower
        share = torch.where((before == start) | (end == after), share.round(), share)
        values = start.lerp(end, share).T
        return torch.where(self.is_whole, values.round(), values)


class PowerScores(nn.Module):
    """The Yeo–Johnson transform of each standardised column of (batch, columns), stretched over ±4."""

    def __init__(self, columns: int) -> None:
        super().__init__()
        # For each column: its mean, spread and power, and the least and the greatest transformed value.
        self.fitted = nn.Buffer(torch.tensor([0.0, 1.0, 1.0, -1.0, 1.0])[:, None].repeat(1, columns))
        self.is_whole = nn.Buffer(torch.zeros(columns, dtype=torch.bool))

    def fit(self, values: Tensor, weights: Tensor) -> None:
        """Learn from `values` (N, columns). The `weights` play no part."""
        for place, column in enumerate(values.double().cpu().numpy().T):
            mean, spread = column.mean(), column.std() or 1.0
            powered, power = stats.yeojohnson((column - mean) / spread)
            self.fitted[:, place] = torch.tensor([mean, spread, power, powered.min(), powered.max() + 1e-6])
        self.is_whole.copy_((values == values.round()).all(0))

    def forward(self, values: Tensor, spread_ties: bool = True) -> Tensor:
        """The scores (batch, columns)."""
        mean, spread, power, low, high = self.fitted
        standard = (values - mean) / spread
        exponent = _exponent(standard, power)
        powered = ((exponent * standard.abs().log1p()).expm1() / exponent).copysign(standard)
        return _POWER_REACH * (2 * (powered - low) / (high - low) - 1)

    def inverse(self, scores: Tensor) -> Tensor:
        """The values (batch, columns) that have these `scores`."""
        mean, spread, power, low, high = self.fitted
        powered = low.lerp(high, ((scores / _POWER_REACH + 1) / 2).clamp(0, 1))
        exponent = _exponent(powered, power)
        values = mean + spread * ((exponent * powered.abs()).log1p() / exponent).expm1().copysign(powered)
        return torch.where(self.is_whole, values.round(), values)


def _without_false_values(quantiles: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Nothing lies between a repeated value and its neighbour, such as −999 and 20, or two particle codes."""
    distinct, counts = np.unique(values, return_counts=True)
    upper = np.searchsorted(distinct, quantiles).clip(max=len(distinct) - 1)
    lower = (upper - 1).clip(min=0)
    nearest = distinct[np.where(2 * quantiles < distinct[lower] + distinct[upper], lower, upper)]
    return np.where(np.maximum(counts[lower], counts[upper]) > 1, nearest, quantiles)


def _score(places: Tensor) -> Tensor:
    return _REACH * (2 * places / (_KNOTS - 1) - 1)


def _exponent(values: Tensor, power: Tensor) -> Tensor:
    exponent = torch.where(values >= 0, power, 2 - power)
    return exponent.where(exponent != 0, 1e-12)  # The limit, a logarithm.
