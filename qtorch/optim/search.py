"""One long search for a minimum, advanced by a few evaluations at each step."""

from abc import ABC, abstractmethod
from collections.abc import Generator
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.optim.optimizer import ParamsT

from qtorch.arguments import Count, Positive, checked
from qtorch.optim.derivative_free import Closure, DerivativeFreeOptimizer, draw_seed

Search = Generator[np.ndarray, float, None]
"""Yields points (parameters,), is sent the loss at each, and returns when it has converged."""

_MAX_PARAMETERS = 5000  # Each method keeps and updates matrices of this size squared.


class SearchOptimizer(DerivativeFreeOptimizer, ABC):
    """Runs `search` across steps, exactly as it would run without them.

    After a step the parameters hold the best point so far. The search starts again from there when it has
    converged, and from the parameters when something else has changed them.

    The state is the starting point, a seed and every loss since. Loading it replays the search without
    calling the network, so no library's objects are pickled.

    Args:
        params: The parameters, as one group.
        evaluations: Calls of the closure in each step.
        initial_step: The size of the first trial moves, in the parameters' units (radians for angles).
            By default, the class's `default_step`.
        **options: Plain values for the underlying library.
    """

    needs_fixed_objective = True
    default_step = 0.1
    _running: Search | None = None
    _next_point: np.ndarray

    @checked
    def __init__(
        self, params: ParamsT, evaluations: Count = 200, initial_step: Positive | None = None, **options: Any
    ) -> None:
        initial_step = self.default_step if initial_step is None else initial_step
        super().__init__(
            params, {"evaluations": evaluations, "initial_step": initial_step, "options": options}
        )
        if (size := len(self._position())) > _MAX_PARAMETERS:
            raise ValueError(
                f"{type(self).__name__} takes up to {_MAX_PARAMETERS:,} parameters, not {size:,}. "
                "Use SPSA or an optimiser with gradients."
            )

    @abstractmethod
    def search(self, start: np.ndarray, initial_step: float, seed: int, options: dict[str, Any]) -> Search:
        """A search from `start` (parameters,). The same arguments and losses must give the same points."""

    def step(self, closure: Closure | None = None) -> Tensor:  # type: ignore[override]
        """Evaluate `closure` at the search's next points, and return the lowest loss so far."""
        progress, position, evaluations = self._progress, self._position(), self._settings["evaluations"]
        if position.tolist() != progress.get("best"):
            self._begin(position.tolist(), self._evaluate(closure, position))
            evaluations -= 1
        try:
            for _ in range(evaluations):
                self._advance(closure)
        finally:
            self._move_to(np.array(progress["best"]))
        return torch.tensor(progress["best_loss"], dtype=torch.float64)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)  # `load_state_dict` comes through here too.
        self._running = None

    def _begin(self, start: list[float], loss: float) -> None:
        self._progress.update(start=start, seed=draw_seed(), losses=[], best=start, best_loss=loss)
        self._running = None

    def _replay(self) -> Search:
        progress, settings = self._progress, self._settings
        start = np.array(progress["start"])
        running = self.search(start, settings["initial_step"], progress["seed"], settings["options"])
        self._next_point = next(running)
        for loss in progress["losses"]:
            self._next_point = running.send(loss)
        return running

    def _advance(self, closure: Closure | None) -> None:
        progress = self._progress
        running = self._running or self._replay()
        self._running = None  # An interruption from here on leaves the search to be replayed.
        loss = self._evaluate(closure, self._next_point)
        if loss < progress["best_loss"]:
            progress.update(best=self._position().tolist(), best_loss=loss)
        try:
            self._next_point = running.send(loss)
        except StopIteration:
            self._begin(progress["best"], progress["best_loss"])
        else:
            progress["losses"].append(loss)
            self._running = running
