"""COBYLA, Powell's method and Nelder-Mead, from SciPy."""

import warnings
from typing import Any

import numpy as np
from greenlet import getcurrent, greenlet
from scipy.optimize import OptimizeWarning, minimize

from qtorch.optim.search import Search, SearchOptimizer

_UNLIMITED = 10**9  # The trainer decides when to stop.


class COBYLA(SearchOptimizer):
    """Linear models in a shrinking trust region, whose first radius is `initial_step`."""

    def search(self, start: np.ndarray, initial_step: float, seed: int, options: dict[str, Any]) -> Search:
        # COBYLA sizes its buffers by `maxiter`, its number of evaluations.
        return scipy_search("COBYLA", start, {"rhobeg": initial_step, "maxiter": 10**6, **options})


class Powell(SearchOptimizer):
    """Line searches along conjugate directions. The first are the axes, of length `initial_step`."""

    default_step = 0.5

    def search(self, start: np.ndarray, initial_step: float, seed: int, options: dict[str, Any]) -> Search:
        # Rough line searches: far from the minimum, precise ones waste most of their evaluations.
        defaults = {"direc": initial_step * np.eye(len(start)), "xtol": 0.01, "maxiter": _UNLIMITED}
        return scipy_search("Powell", start, {**defaults, **options})


class NelderMead(SearchOptimizer):
    """The downhill simplex, with first edges of `initial_step` and coefficients that suit its dimension."""

    default_step = 1.0

    def search(self, start: np.ndarray, initial_step: float, seed: int, options: dict[str, Any]) -> Search:
        simplex = np.vstack([start, start + initial_step * np.eye(len(start))])
        defaults = {"initial_simplex": simplex, "adaptive": len(start) > 1, "maxiter": _UNLIMITED}
        return scipy_search("Nelder-Mead", start, {**defaults, **options})


def scipy_search(method: str, start: np.ndarray, options: dict[str, Any]) -> Search:
    """`scipy.optimize.minimize` as a generator.

    SciPy calls the objective from its own loop and cannot resume. So it runs in a greenlet, whose objective
    switches back here with the point and waits for the loss.
    """

    def objective(point: np.ndarray) -> float:
        return getcurrent().parent.switch(point)

    solver = greenlet(minimize)
    with warnings.catch_warnings(action="error", category=OptimizeWarning):
        try:
            point = solver.switch(objective, start, method=method, options=options)
        except OptimizeWarning as warning:  # SciPy would ignore a misspelt option.
            raise ValueError(f"{method}: {warning}") from None
    while not solver.dead:
        point = solver.switch((yield point))
