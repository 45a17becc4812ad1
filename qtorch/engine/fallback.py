"""Higher derivatives through `eager`, for what `jets` cannot run."""

from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any

import torch
from torch import Tensor

from qtorch.circuit.program import with_per_row
from qtorch.engine import eager
from qtorch.engine.matrix_product import twin
from qtorch.engine.request import Request, Tensors


def filled(tensors: Tensors, likes: Tensors) -> tuple[Tensor, ...]:
    """Zeros in place of None. ``likes`` gives their shapes, and repeats if it is shorter."""
    return tuple(
        torch.zeros_like(likes[place % len(likes)]) if each is None else each
        for place, each in enumerate(tensors)
    )


def push_forward(function: Callable[..., Any], primals: Sequence[Tensor], tangents: Sequence[Tensor]) -> Any:
    """A Jacobian-vector product as the gradient of a gradient, because forward mode does not nest."""
    output, pull_back, *_ = torch.func.vjp(function, *primals)
    return torch.func.vjp(pull_back, output)[1](tuple(tangents))[0]


def eager_derivative(request: Request) -> Callable[..., Tensor]:
    """The outputs, differentiated along each direction, as a function of tensors without None."""
    program, count = with_per_row(request.simulator.program, request.per_row), len(request.per_row)
    chain = twin.wide_chain(program)

    def derivative(*tensors: Tensor) -> Tensor:
        if len(tensors) == count:
            like = torch.empty(0, dtype=request.simulator.dtype, device=request.simulator.device)
            if chain:
                return twin.evaluate(program, chain, tensors, request.rows, like).reshape(request.shape)
            return eager.evaluate(program, tensors, request.rows, like).reshape(request.shape)
        earlier = tensors[count:-count]
        return push_forward(lambda *at: derivative(*at, *earlier), tensors[:count], tensors[-count:])

    return derivative


def eager_gradients(request: Request) -> Callable[..., tuple[Tensor, ...]]:
    """The wanted gradients of `eager_derivative`, as a function of a cotangent and those tensors."""
    derivative, count = eager_derivative(request), len(request.per_row)

    def gradients(cotangent: Tensor, *tensors: Tensor) -> tuple[Tensor, ...]:
        pull_back = torch.func.vjp(lambda *at: derivative(*at, *tensors[count:]), *tensors[:count])[1]
        return tuple(compress(pull_back(cotangent), request.wanted))

    return gradients
