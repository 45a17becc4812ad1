"""What one step does with a model ``f(inputs, w)``. Each job is written once, for torch and for JAX."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch


class Calculus(NamedTuple):
    """How a library's users differentiate a function of one argument.

    ``slope`` is the derivative along a direction of ones, for each row on its own, to be differentiated
    again. ``for_each_row`` takes a function of the weights and one row.
    """

    gradient: Callable
    slope: Callable
    for_each_row: Callable


def _torch_slope(function: Callable, at: torch.Tensor) -> torch.Tensor:
    at = at if at.requires_grad else at.clone().requires_grad_()
    value = function(at)
    return torch.autograd.grad(value.sum(), at, create_graph=True)[0].reshape(*value.shape, -1).sum(-1)


TORCH = Calculus(
    gradient=lambda function, at: torch.autograd.grad(function(at), at)[0],
    slope=_torch_slope,
    for_each_row=lambda function, w, rows: torch.vmap(torch.func.grad(function), (None, 0))(w.detach(), rows),
)


def jax_calculus() -> Calculus:
    import jax

    return Calculus(
        gradient=lambda function, at: jax.grad(function)(at),
        slope=lambda function, at: jax.jvp(function, (at,), (jax.numpy.ones_like(at),))[1],
        for_each_row=lambda function, w, rows: jax.vmap(jax.grad(function), (None, 0))(w, rows),
    )


def _loss(f: Callable, inputs: Any, w: Any) -> Any:
    return (f(inputs, w) ** 2).mean()


def forward(calculus: Calculus, f: Callable, inputs: Any, w: Any) -> Any:
    with torch.no_grad():
        return f(inputs, w)


def gradient(calculus: Calculus, f: Callable, inputs: Any, w: Any) -> Any:
    return calculus.gradient(partial(_loss, f, inputs), w)


def per_sample(calculus: Calculus, f: Callable, inputs: Any, w: Any) -> Any:
    if inputs.ndim == 1:  # For a peer that takes the rows one by one.
        return gradient(calculus, f, inputs, w)
    return calculus.for_each_row(lambda weights, row: _loss(f, row, weights), w, inputs)


def _penalised(order: int, calculus: Calculus, f: Callable, inputs: Any, w: Any) -> Any:
    """The gradient of a loss that holds a derivative by the inputs, as in a physics-informed network."""

    def derivative(at: Any, weights: Any) -> Any:
        function = lambda x: f(x, weights).reshape(*x.shape[:-1], -1)[..., 0]  # noqa: E731
        for _ in range(order):
            function = partial(calculus.slope, function)
        return function(at)

    return gradient(calculus, derivative, inputs, w)


def slope_in_loss(calculus: Calculus, f: Callable, inputs: Any, w: Any) -> Any:
    return _penalised(1, calculus, f, inputs, w)


def curvature_in_loss(calculus: Calculus, f: Callable, inputs: Any, w: Any) -> Any:
    return _penalised(2, calculus, f, inputs, w)


def hessian_times_vector(calculus: Calculus, f: Callable, inputs: Any, w: Any) -> Any:
    return calculus.gradient(partial(calculus.slope, partial(_loss, f, inputs)), w)


ORDERS: dict[Callable, int] = {
    forward: 0,
    gradient: 1,
    per_sample: 1,
    slope_in_loss: 2,
    hessian_times_vector: 2,
    curvature_in_loss: 3,
}
"""The highest derivative that each job takes."""
