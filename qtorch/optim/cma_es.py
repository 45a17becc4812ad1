"""The covariance matrix adaptation evolution strategy, from the `cma` package."""

from typing import Any

import cma
import numpy as np

from qtorch.optim.search import Search, SearchOptimizer


class CMAES(SearchOptimizer):
    """Samples generations from a Gaussian that it adapts. `initial_step` is its first standard deviation.

    Further keywords are `cma`'s options, such as `popsize`.
    """

    def search(self, start: np.ndarray, initial_step: float, seed: int, options: dict[str, Any]) -> Search:
        generator = np.random.default_rng(seed)
        defaults = {
            "randn": lambda *shape: generator.standard_normal(shape),
            "seed": np.nan,  # Leaves NumPy's global generator alone.
            "verbose": -9,
            "signals_filename": "",  # It would take options from a file in the working folder.
        }
        strategy = cma.CMAEvolutionStrategy(start, initial_step, {**defaults, **options})
        while True:
            generation, losses = strategy.ask(), []
            for point in generation:
                losses.append((yield point))
            strategy.tell(generation, losses)
            if strategy.stop():
                return
