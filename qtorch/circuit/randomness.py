"""Notice random draws, and take them back, so that a trial run does not shift the user's random numbers."""

import random
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

GENERATORS = (random.Random, np.random.Generator, np.random.RandomState, torch.Generator)


def _state(generator: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    return generator.getstate() if hasattr(generator, "getstate") else generator.get_state()


def _restore(generator: Any, state: Any) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    else:
        (generator.setstate if hasattr(generator, "setstate") else generator.set_state)(state)


@contextmanager
def preserved_randomness(generators: Iterable[Any] = ()) -> Iterator[Callable[[], bool]]:
    """Put these and the global generators back afterwards. Gives a test for Python's or NumPy's draws."""

    def position() -> tuple:
        _, words, *rest = _state(np.random)
        return random.getstate(), words.tobytes(), rest

    before = position()
    saved = [(each, _state(each)) for each in (random, np.random, torch.default_generator, *generators)]
    try:
        yield lambda: position() != before
    finally:
        for generator, state in saved:
            _restore(generator, state)
