"""Time one step of a layer."""

import statistics
import time
from collections.abc import Callable

import torch


def step_of(layer: torch.nn.Module, inputs: torch.Tensor, train: bool) -> Callable[[], torch.Tensor]:
    """A forward pass, and when training also the gradient of the mean squared output by the weights."""

    def step() -> torch.Tensor:
        with torch.set_grad_enabled(train):
            output = layer(inputs)
        if train:
            layer.zero_grad()
            output.square().mean().backward()
        return output.detach()

    return step


def seconds(step: Callable[[], object], budget: float = 0.3, long: float = 1.5) -> float:
    """The median time after one warm-up call. A call longer than ``long`` seconds is timed only once."""
    times: list[float] = []
    while len(times) < 3 or sum(times[1:]) < budget:
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
        if times[-1] > long:
            return times[-1]
    return statistics.median(times[1:])
