"""Minimisers as `torch.optim` optimisers, all driven by `step(closure)`.

Each class says what it needs from the training loop:

- `uses_gradients`: if False, the closure need only return the loss.
- `needs_fixed_objective`: if True, every step must see the same data.
- `runs_distributed`: whether the joined gradient is all that a step needs. By default, `uses_gradients`.
- a method `attach(module)`, if it has one, is given the network once before the first step.
"""

from qtorch.optim.bfgs import BFGS
from qtorch.optim.cma_es import CMAES
from qtorch.optim.lbfgs import LBFGS
from qtorch.optim.metric import metric_tensor
from qtorch.optim.natural_gradient import QNG
from qtorch.optim.scipy_methods import COBYLA, NelderMead, Powell
from qtorch.optim.search import SearchOptimizer
from qtorch.optim.spsa import SPSA

__all__ = [
    "BFGS",
    "CMAES",
    "COBYLA",
    "LBFGS",
    "QNG",
    "SPSA",
    "NelderMead",
    "Powell",
    "SearchOptimizer",
    "metric_tensor",
]
