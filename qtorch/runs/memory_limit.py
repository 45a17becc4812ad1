"""Refusing a model that is too large while it is being built, before its weights take memory."""

import math
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

_FACTORIES = (torch.empty, torch.zeros, torch.ones, torch.full, torch.rand, torch.randn)
_BYTES_AROUND_TENSOR = 2**13  # About what its Python objects and its module take.


class TensorMemoryLimit(TorchFunctionMode):
    """A context in which new tensors may hold `size` bytes at a time. Beyond that it raises `refusal`."""

    def __init__(self, size: int, refusal: str) -> None:
        super().__init__()
        self._left, self._refusal = size, refusal

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if function not in _FACTORIES:
            return function(*args, **kwargs)
        shape = kwargs.get("size", args[0] if args and isinstance(args[0], Sequence) else args)
        itemsize = (kwargs.get("dtype") or torch.get_default_dtype()).itemsize
        size = math.prod(map(int, shape)) * itemsize + _BYTES_AROUND_TENSOR
        if size > self._left:
            raise ValueError(self._refusal)
        tensor = function(*args, **kwargs)
        self._left -= size
        weakref.finalize(tensor.untyped_storage(), self._give_back, size).atexit = False
        return tensor

    def _give_back(self, size: int) -> None:
        self._left += size
