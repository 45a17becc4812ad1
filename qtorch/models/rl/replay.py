"""The agent's memory of its latest steps."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor


class Transitions(NamedTuple):
    """S steps: what the agent saw, what it could do, what it did, and what it earned."""

    observations: np.ndarray
    """(S, features)"""
    allowed: np.ndarray
    """(S, actions), a mask"""
    actions: np.ndarray
    """(S,)"""
    rewards: np.ndarray
    """(S,)"""


class Replay:
    """A ring of the latest `capacity` steps. Each has the discounted rewards of `horizon` steps from it."""

    def __init__(self, capacity: int, features: int, actions: int, discount: float, horizon: int) -> None:
        self.capacity, self.discount, self.horizon = capacity, discount, horizon
        self.added = 0
        self._steps = Transitions(
            np.zeros((capacity, features), np.float32),
            np.zeros((capacity, actions), bool),
            np.zeros(capacity, np.int64),
            np.zeros(capacity, np.float32),
        )
        self._continues = np.zeros(capacity, bool)

    def __len__(self) -> int:
        return min(self.added, self.capacity)

    def add(self, episode: Transitions) -> None:
        """Store a whole episode, which must fit."""
        length = len(episode.actions)
        weights = self.discount ** np.arange(self.horizon)
        returns = np.correlate(np.pad(episode.rewards, (0, self.horizon - 1)), weights)
        rows = (self.added + np.arange(length)) % self.capacity
        for stored, new in zip(self._steps, episode._replace(rewards=returns), strict=True):
            stored[rows] = new
        self._continues[rows] = np.arange(length) + self.horizon < length
        self.added += length

    def sample(
        self, size: int, generator: np.random.Generator
    ) -> tuple[Transitions, Transitions, np.ndarray]:
        """Random steps, those `horizon` later, and the weight (size,) of the later ones' values.

        The weight is 0 where the episode ended in between. A later step is never overwritten first.
        """
        rows = generator.integers(len(self), size=size)
        now, later = (
            Transitions(*(column[chosen] for column in self._steps))
            for chosen in (rows, (rows + self.horizon) % len(self))
        )
        return now, later, self._continues[rows] * np.float32(self.discount**self.horizon)

    def state_dict(self) -> dict[str, Tensor | int]:
        """A copy of the filled part."""
        arrays = {name: torch.tensor(array[: len(self)]) for name, array in self._arrays().items()}
        return {"added": self.added, **arrays}

    def load_state_dict(self, state: dict) -> None:
        """Return to the moment of `state_dict`."""
        self.added = state["added"]
        for name, array in self._arrays().items():
            array[: len(self)] = state[name].numpy()

    def _arrays(self) -> dict[str, np.ndarray]:
        return self._steps._asdict() | {"continues": self._continues}
