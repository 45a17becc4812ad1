"""Simultaneous perturbation stochastic approximation."""

import numpy as np
import torch
from torch import Tensor
from torch.optim.optimizer import ParamsT

from qtorch.arguments import Count, NonNegative, Positive, checked
from qtorch.optim.derivative_free import Closure, DerivativeFreeOptimizer, draw_seed

_CALIBRATION_DIRECTIONS = 20


class SPSA(DerivativeFreeOptimizer):
    """Spall's SPSA: the gradient from two losses along a random ±1 direction, whatever the model's size.

    It tolerates shot noise and mini-batches. Step k, from 0, has the perturbation c / (k + 1)^γ and the gain
    a ((A + 1) / (A + k + 1))^α. The first step measures typical slopes and sets a from them, so that `lr`
    does not depend on the scale of the loss. Steeper slopes than those give no longer a step.

    Args:
        params: The parameters, as one group.
        lr: About how far the first step moves each parameter, in its units (radians for angles).
        perturbation: c, in the same units. Raise it when the loss is noisy.
        directions: Directions averaged in each step. Each costs two evaluations.
        stability: A, the number of steps before the gain falls markedly.
        alpha: α.
        gamma: γ.
    """

    @checked
    def __init__(
        self,
        params: ParamsT,
        lr: Positive = 0.05,
        perturbation: Positive = 0.05,
        directions: Count = 4,
        stability: NonNegative = 100,
        alpha: NonNegative = 0.602,
        gamma: NonNegative = 0.101,
    ) -> None:
        decay = {"stability": stability, "alpha": alpha, "gamma": gamma}
        super().__init__(params, {"lr": lr, "perturbation": perturbation, "directions": directions, **decay})

    def step(self, closure: Closure | None = None) -> Tensor:  # type: ignore[override]
        """Take one step, and return the mean of the losses that it saw."""
        settings, progress, position = self._settings, self._progress, self._position()
        if not progress:
            progress.update(seed=draw_seed(), step=0, typical_size=0.0)
        step, directions = progress["step"], settings["directions"]
        count = directions if progress["typical_size"] else max(directions, _CALIBRATION_DIRECTIONS)
        signs = np.random.default_rng([progress["seed"], step]).choice([-1.0, 1.0], (count, len(position)))
        width = settings["perturbation"] / (step + 1) ** settings["gamma"]
        try:
            ahead, behind = (
                np.array([self._evaluate(closure, position + shift * row) for row in signs])
                for shift in (width, -width)
            )
            slopes = (ahead - behind) / (2 * width)
            # The size of one component of the estimate, a mean of `directions` slopes of random sign.
            size = float(np.sqrt(np.mean(slopes**2) / directions))
            progress["typical_size"] = progress["typical_size"] or size
            if size:
                position = position - self._gain(step, size) * (slopes @ signs) / count
        finally:
            self._move_to(position)
        progress["step"] += 1
        return torch.tensor(np.mean([ahead, behind]))

    def _gain(self, step: int, size: float) -> float:
        settings = self._settings
        decay = ((settings["stability"] + 1) / (settings["stability"] + step + 1)) ** settings["alpha"]
        # A gain calibrated on a plateau would throw the parameters far away once the loss gets steep.
        return settings["lr"] * decay / max(self._progress["typical_size"], size)
