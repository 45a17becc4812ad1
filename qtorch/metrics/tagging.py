"""Flavour tagging: efficiency, mistag and tagging power."""

import numpy as np
import torch
from torch import Tensor
from torchmetrics import Metric

from qtorch.metrics.bootstrap import resampled_means
from qtorch.metrics.rates import bounded

_CUT_QUANTILES = 19  # Efficiencies down to 10 %. Below, noise would decide the cut.


class TaggingPower(Metric):
    """The efficiency ε, mistag ω and power ε(1 − 2ω)² of tags, with their standard errors.

    For N unweighted jets and d = 1 − 2ω, the power's variance is ε d² [4 − (3 + ε) d²] / N. The power
    itself is biased upward by about (1 − d²) / N. With no tagged jet, ω is 1/2 and the power is 0.
    """

    full_state_update = False
    higher_is_better = True
    sums: Tensor
    squares: Tensor

    def __init__(self) -> None:
        super().__init__()
        for name in ("sums", "squares"):  # Of the weights of untagged, right and wrong jets.
            self.add_state(name, torch.zeros(3, dtype=torch.float64), dist_reduce_fx="sum")

    def update(self, tags: Tensor, labels: Tensor, weights: Tensor | None = None) -> None:
        """`tags` (N,) are +1 for label 1, −1 for label 0, and 0 where there is no decision."""
        outcomes = (tags != 0).long() * (1 + ((tags > 0) != labels.bool()).long())
        weights = (torch.ones_like(labels) if weights is None else weights).double()
        self.sums += outcomes.bincount(weights, minlength=3)
        self.squares += outcomes.bincount(weights.square(), minlength=3)

    def compute(self) -> dict[str, Tensor]:
        """`efficiency`, `mistag` and `power`, and each with `_error` appended."""
        total, tagged, wrong = self.sums.sum(), self.sums[1:].sum(), self.sums[2]
        efficiency = (tagged / total).nan_to_num(0)
        mistag = (wrong / tagged).nan_to_num(0.5)
        dilution = 1 - 2 * mistag
        power = efficiency * dilution**2
        # Each quantity, and its slopes by the three sums. These are independent, unlike tagged and wrong.
        zero = torch.zeros_like(power)
        quantities = {
            "efficiency": (efficiency, torch.stack([-efficiency, 1 - efficiency, 1 - efficiency]) / total),
            "mistag": (mistag, torch.stack([zero, -mistag, 1 - mistag]) / tagged),
            "power": (
                power,
                (torch.stack([zero, dilution * (2 - dilution), -dilution * (2 + dilution)]) - power) / total,
            ),
        }
        results = {}
        for name, (value, slopes) in quantities.items():
            results[name] = value
            results[f"{name}_error"] = (slopes.square() @ self.squares).sqrt().nan_to_num(0, posinf=0)
        return results


def tagging_summary(tags: Tensor, labels: Tensor, weights: Tensor | None = None) -> dict[str, float]:
    """`TaggingPower` of one set of jets. A rate outside [0, 1] is clipped, and gains NAME_clipped."""
    metric = TaggingPower()
    metric.update(tags, labels, weights)
    values = {name: float(value) for name, value in metric.compute().items()}
    return values | bounded({name: values[name] for name in ("efficiency", "mistag", "power")})


def resampled_tagging(tags: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> dict[str, np.ndarray]:
    """The efficiency, mistag and power in each bootstrap replica, (replicas,). Empty if none is tagged."""
    if not (tagged := weights * (tags != 0)).any():
        return {}
    efficiency, mistag = resampled_means(tags != 0, weights), resampled_means((tags > 0) != labels, tagged)
    return {"efficiency": efficiency, "mistag": mistag, "power": efficiency * (1 - 2 * mistag) ** 2}


def tag(scores: Tensor, cut: float | Tensor) -> Tensor:
    """Tags (N,) for the jets whose probability of label 1 is further than `cut` from 1/2."""
    return ((scores - 0.5).sign() * ((scores - 0.5).abs() > cut)).long()


def best_cut(scores: Tensor, labels: Tensor, weights: Tensor | None = None) -> float:
    """The cut of `tag` with the most power. Choose it on validation data, never on the test set."""

    def signed_power(cut: float) -> float:
        summary = tagging_summary(tag(scores, cut), labels, weights)
        return summary["power"] if summary["mistag"] < 0.5 else -summary["power"]

    levels = torch.linspace(0, 0.9, _CUT_QUANTILES, dtype=scores.dtype)[1:]
    return max([0.0, *(scores - 0.5).abs().quantile(levels).tolist()], key=signed_power)
