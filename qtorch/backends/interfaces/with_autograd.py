"""An `ArrayMap` as a primitive of the autograd package, which `pennylane.numpy` uses."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from autograd.extend import defvjp_argnums, primitive

from qtorch.backends.interfaces.maps import ArrayMap


@primitive
def stack_all(*members: Any) -> np.ndarray:
    """As ``np.stack``. Autograd's own makes a node for each member."""
    return np.array(members)


@primitive
def apply(mapping: ArrayMap, *arrays: Any) -> tuple[np.ndarray, ...]:
    """The map's results."""
    return mapping(*arrays)


def stack(members: Sequence[Any]) -> Any:
    """Arrays of one shape, along a new first axis."""
    return stack_all(*members)


def _unstack(places: Sequence[int], result: Any, args: tuple, kwargs: dict) -> Callable[[Any], list[Any]]:
    return lambda cotangent: [cotangent[place] for place in places]


def _pull_back(places: Sequence[int], result: Any, args: tuple, kwargs: dict) -> Callable[[Any], list[Any]]:
    mapping, *arrays = args

    def gradients(cotangents: Any) -> list[Any]:
        pulled = apply(mapping.pullback(), *arrays, *(cotangents[at] for at in range(len(mapping.outputs))))
        return [pulled[place - 1] for place in places]

    return gradients


defvjp_argnums(stack_all, _unstack)
defvjp_argnums(apply, _pull_back)
