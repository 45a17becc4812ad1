"""Call an autograd function as ``Function.apply`` does, in a fraction of its time.

Torch binds default arguments at each call. Under ``torch.func`` it also walks the arguments as a tree several
times, and makes a new class, for each transform. That takes longer than most batches of circuits do, and our
functions need none of it: they take a request and flat tensors, and give new tensors.

This file uses private parts of torch. Check it against ``torch/_functorch/autograd_function.py`` before
raising torch's cap in pyproject.toml.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch._C import _functorch
from torch._functorch.autograd_function import VmapInfo
from torch._functorch.pyfunctorch import retrieve_current_functorch_interpreter
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd.forward_ad import _set_fwd_grad_enabled
from torch.autograd.function import _SingleLevelFunction

from qtorch.torch_internals import inside_transform

_DERIVATIVES = (_functorch.TransformType.Grad, _functorch.TransformType.Jvp)


def apply(function: Any, request: Any, *given: Tensor | None) -> Any:
    """``function.apply(request, *given)``. Its ``vmap`` rule must put the copies on the first axis."""
    tensors = _each(_functorch.unwrap_if_dead, given)
    if not inside_transform():
        return super(torch.autograd.Function, function).apply(request, *tensors)
    interpreter: Any = retrieve_current_functorch_interpreter()
    if (transform := interpreter.key()) in _DERIVATIVES:
        with enable_single_level_autograd_function():
            return _for_one_level(function).apply(request, *_each(interpreter._cptr.lift, tensors))
    if transform != _functorch.TransformType.Vmap:
        return function.apply(request, *tensors)

    level = interpreter.level()
    pairs = [(None, None) if each is None else _functorch._unwrap_batched(each, level) for each in tensors]
    unwrapped, dims = zip(*pairs, strict=True) if pairs else ((), ())
    info = VmapInfo(interpreter.batch_size(), interpreter.randomness())
    with interpreter.lower():
        if all(dim is None for dim in dims):
            return apply(function, request, *tensors)
        outputs, _ = function.vmap(info, (None, *dims), request, *unwrapped)
    return _wrapped(_functorch._add_batch_dim, outputs, 0, level)


@cache
def _for_one_level(function: Any) -> Any:
    """The function as the innermost derivative records it. Its value comes from the outer transforms."""

    def forward(request: Any, *tensors: Tensor | None) -> Any:
        interpreter = retrieve_current_functorch_interpreter()
        level = interpreter.level()
        unwrapped = _each(_functorch._unwrap_for_grad, tensors, level)
        with torch.enable_grad(), _set_fwd_grad_enabled(True), interpreter.lower():
            outputs = apply(function, request, *unwrapped)
        return _wrapped(_functorch._wrap_for_grad, outputs, level)

    rules = {name: staticmethod(getattr(function, name)) for name in ("setup_context", "backward", "jvp")}
    return type(function.__name__, (_SingleLevelFunction,), {"forward": staticmethod(forward), **rules})


def _each(change: Callable[..., Tensor], tensors: Sequence[Tensor | None], *args: int) -> list[Tensor | None]:
    return [None if each is None else change(each, *args) for each in tensors]


def _wrapped(wrap: Callable[..., Tensor], outputs: Tensor | tuple[Tensor, ...], *args: int) -> Any:
    return wrap(outputs, *args) if isinstance(outputs, Tensor) else tuple(_each(wrap, outputs, *args))
