"""The moving threshold: the error below which an episode counts as a success."""

import math
from dataclasses import dataclass, fields
from typing import NamedTuple

from qtorch.arguments import Count, Positive, check

_DROPS = 10  # Between two resets. Together they take the whole margin away.


class Stage(NamedTuple):
    """How far the curriculum has come. `successes` are counted from the last reset."""

    threshold: float
    best_error: float = math.inf
    episodes: int = 0
    successes: int = 0


@dataclass(frozen=True)
class MovingThreshold:
    """A threshold that follows the best error so far, with a margin that successes wear away.

    Args:
        start: The first threshold, in the system's unit.
        period: Episodes between resets of the threshold to the best error plus `margin`.
        margin: In the system's unit.
        successes: After so many, the threshold drops by a tenth of the margin, at most ten times a period.
    """

    start: Positive = 0.01
    period: Count = 500
    margin: Positive = 1e-3
    successes: Count = 25

    def __post_init__(self) -> None:
        for field in fields(self):
            check(field.name, getattr(self, field.name), field.type)

    def after(self, stage: Stage, error: float, success: bool) -> Stage:
        """The stage after an episode whose lowest error was `error`."""
        best_error, episodes = min(stage.best_error, error), stage.episodes + 1
        if episodes % self.period == 0:
            return Stage(best_error + self.margin, best_error, episodes)
        successes = stage.successes + success
        drops = success and successes % self.successes == 0 and successes <= _DROPS * self.successes
        return Stage(stage.threshold - drops * self.margin / _DROPS, best_error, episodes, successes)
