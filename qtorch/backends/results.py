"""Arrange a circuit's measurements in one tensor, the way ``qml.qnn.TorchLayer`` does."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor


def map_results(function: Callable[[Any], Any], results: Any) -> Any:
    """A device's nested results with a function applied to each. Counts are one result, not a container."""
    if isinstance(results, list | tuple):
        return type(results)(map_results(function, each) for each in results)
    return function(results)


def in_precision(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    """The tensor in a real ``dtype``, or in its complex twin if the tensor is complex."""
    return tensor.to(dtype.to_complex() if tensor.is_complex() else dtype)


def arrange(results: list[Tensor], returns: type | None, batch: tuple[int, ...]) -> Tensor:
    """Join results of shape ``(rows, ...)``; ``returns`` is the type that the function returned them in.

    One measurement keeps its shape after the batch. A list is flattened and joined along the last axis. A
    tuple of equal sizes is stacked along a new first axis; TorchLayer fails on any other, which is joined
    like a list.
    """
    if returns is None:
        return results[0].reshape((*batch, *results[0].shape[1:]))
    flat = [result.reshape(*batch, result.shape[1:].numel()) for result in results]
    if returns is tuple and len(flat) > 1 and len({result.shape[-1] for result in flat}) == 1:
        return torch.stack(flat)
    return torch.cat(flat, -1)
