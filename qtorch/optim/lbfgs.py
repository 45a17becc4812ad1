"""Torch's L-BFGS, with a line search."""

from typing import Any

import torch
from torch.optim.optimizer import ParamsT

from qtorch.arguments import Count, checked


class LBFGS(torch.optim.LBFGS):
    """`torch.optim.LBFGS` with the strong Wolfe line search, without which it overshoots periodic losses.

    A step makes up to `max_iter` iterations and `max_eval` evaluations. Torch's own `max_eval` of
    1.25 `max_iter` would cut short the line searches of brief steps.
    """

    uses_gradients = True
    needs_fixed_objective = True

    @checked
    def __init__(self, params: ParamsT, max_iter: Count = 5, max_eval: Count = 25, **options: Any) -> None:
        options = {"line_search_fn": "strong_wolfe", **options}
        super().__init__(params, max_iter=max_iter, max_eval=max_eval, **options)
