"""BFGS with its whole inverse Hessian, for fits of up to a few thousand parameters."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.optim.optimizer import ParamsT

from qtorch.arguments import Count, checked

_MAX_PARAMETERS = 5000
_TRIALS = 30
_DECREASE, _CURVATURE = 1e-4, 0.9  # Wolfe's constants.


class _Point(NamedTuple):
    position: Tensor
    loss: float
    gradient: Tensor


class BFGS(torch.optim.Optimizer):
    """Quasi-Newton steps with a Wolfe line search. A step makes up to `max_iter` iterations.

    It remembers all the curvature that it has met, so it follows the narrow valleys of a χ² far more quickly
    than L-BFGS. It works best in double precision, and is of no use with shots.
    """

    uses_gradients = True
    needs_fixed_objective = True

    @checked
    def __init__(self, params: ParamsT, max_iter: Count = 25) -> None:
        super().__init__(params, {"max_iter": max_iter})
        self._weights = [
            each for group in self.param_groups for each in group["params"] if each.requires_grad
        ]
        if (size := sum(each.numel() for each in self._weights)) > _MAX_PARAMETERS:
            raise ValueError(f"BFGS takes up to {_MAX_PARAMETERS:,} parameters, not {size:,}. Use L-BFGS.")

    def step(self, closure: Callable[[], Any] | None = None) -> Tensor:  # type: ignore[override]
        """Move downhill, and return the loss there. `closure` computes the loss and its gradient."""
        if closure is None:
            raise ValueError("BFGS evaluates the loss several times in a step, so it needs a closure.")
        state = self.state[self._weights[0]]
        here = self._evaluate(
            closure, torch.cat([each.detach().double().flatten() for each in self._weights])
        )
        for _ in range(self.param_groups[0]["max_iter"]):
            if is_fresh := "inverse" not in state:
                state["inverse"] = torch.eye(len(here.gradient)).to(self._weights[0]) / max(
                    1.0, float(here.gradient.norm())
                )
            inverse = state["inverse"].double()
            if (there := self._line_search(closure, here, -inverse @ here.gradient)) is None:
                del state["inverse"]  # Rounding has spoilt it, or this is a minimum.
                if is_fresh:
                    break
                continue
            moved, turned = there.position - here.position, there.gradient - here.gradient
            # In the weights' own precision, which is what loading a saved state gives.
            state["inverse"], here = _updated(inverse, moved, turned).to(self._weights[0]), there
        self._move_to(here.position)
        return torch.tensor(here.loss, dtype=torch.float64)

    def _line_search(self, closure: Callable[[], Any], start: _Point, direction: Tensor) -> _Point | None:
        """A point that is lower and less steep than `start`, found by doubling and bisection."""
        slope = float(start.gradient @ direction)
        length, short, long = 1.0, 0.0, torch.inf
        for _ in range(_TRIALS if slope < 0 else 0):
            point = self._evaluate(closure, start.position + length * direction)
            if not point.loss <= start.loss + _DECREASE * length * slope:
                long = length
            elif point.gradient @ direction < _CURVATURE * slope:
                short = length
            else:
                return point
            length = min(2 * length, (short + long) / 2)
        return None

    def _evaluate(self, closure: Callable[[], Any], position: Tensor) -> _Point:
        self._move_to(position)
        with torch.enable_grad():
            loss = float(closure().detach())
        slopes = [torch.zeros_like(each) if each.grad is None else each.grad for each in self._weights]
        return _Point(position, loss, torch.cat([each.flatten() for each in slopes]).double())

    @torch.no_grad()
    def _move_to(self, position: Tensor) -> None:
        for weight, part in zip(
            self._weights, position.split([w.numel() for w in self._weights]), strict=True
        ):
            weight.copy_(part.view_as(weight))


def _updated(inverse: Tensor, moved: Tensor, turned: Tensor) -> Tensor:
    """The inverse Hessian after a move, over which the gradient `turned` by so much."""
    curvature, image = float(moved @ turned), inverse @ turned
    half = (1 + float(turned @ image) / curvature) / 2 * moved - image
    return inverse + (torch.outer(half, moved) + torch.outer(moved, half)) / curvature
