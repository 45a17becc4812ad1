"""What optimisers that need no gradient share: they see the network as a function of one vector."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.optim import Optimizer
from torch.optim.optimizer import ParamsT

Closure = Callable[[], Any]


class DerivativeFreeOptimizer(Optimizer):
    """Moves the parameters that require a gradient, and leaves frozen ones alone.

    Its state holds plain numbers, since `load_state_dict` would round tensors to the parameters' precision.
    """

    uses_gradients = False
    needs_fixed_objective = False

    def __init__(self, params: ParamsT, defaults: dict[str, Any]) -> None:
        super().__init__(params, defaults)
        if not self._trainable() or any(parameter.is_complex() for parameter in self._trainable()):
            raise ValueError(f"{type(self).__name__} needs real parameters with requires_grad=True.")

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        if self.param_groups:
            raise ValueError(f"{type(self).__name__} moves all parameters together, so it takes one group.")
        super().add_param_group(param_group)

    @property
    def _settings(self) -> dict[str, Any]:
        return self.param_groups[0]

    @property
    def _progress(self) -> dict[str, Any]:
        """The whole state, kept with the first parameter as in torch's L-BFGS."""
        return self.state[self._settings["params"][0]]

    def _trainable(self) -> list[Tensor]:
        return [parameter for parameter in self._settings["params"] if parameter.requires_grad]

    def _position(self) -> np.ndarray:
        return torch.cat([each.detach().cpu().double().flatten() for each in self._trainable()]).numpy()

    @torch.no_grad()
    def _move_to(self, point: np.ndarray) -> None:
        parameters = self._trainable()
        parts = torch.tensor(point).split([parameter.numel() for parameter in parameters])
        for parameter, part in zip(parameters, parts, strict=True):
            parameter.copy_(part.view_as(parameter))

    def _evaluate(self, closure: Closure | None, point: np.ndarray) -> float:
        if closure is None:
            raise ValueError(f"{type(self).__name__}.step needs a closure that returns the loss.")
        self._move_to(point)
        with torch.enable_grad():  # A closure written for other optimisers calls backward.
            result = closure()
        loss = float(result.detach() if isinstance(result, Tensor) else result)
        if not math.isfinite(loss):
            raise FloatingPointError(f"The loss is {loss} at a point that {type(self).__name__} tried.")
        return loss


def draw_seed() -> int:
    """A seed from torch's generator, so that `torch.manual_seed` fixes all that follows from it."""
    return int(torch.randint(2**31, ()))
