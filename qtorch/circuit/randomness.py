"""Notice random draws, and take them back, so that a trial run does not shift the user's random numbers."""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch


def generator_states() -> tuple[Any, Any, Any]:
    """The states of the global generators of Python, NumPy and torch."""
    return random.getstate(), np.random.get_state(), torch.default_generator.get_state()  # noqa: NPY002


def restore_generators(states: tuple[Any, Any, Any]) -> None:
    """The inverse of `generator_states`."""
    random.setstate(states[0])
    np.random.set_state(states[1])  # noqa: NPY002
    torch.default_generator.set_state(states[2])


@contextmanager
def preserved_randomness() -> Iterator[Callable[[], bool]]:
    """Put the global generators back afterwards. Gives a test for whether any has drawn."""
    saved = generator_states()

    def drew() -> bool:
        now = generator_states()
        return (
            now[0] != saved[0] or not all(map(np.array_equal, now[1], saved[1])) or not now[2].equal(saved[2])
        )

    try:
        yield drew
    finally:
        if drew():
            restore_generators(saved)
