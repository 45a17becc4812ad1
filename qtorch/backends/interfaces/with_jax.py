"""An `ArrayMap` as a primitive of JAX, so that ``grad``, ``jacfwd``, ``vmap`` and ``jit`` all work."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from qtorch.backends.interfaces.maps import ArrayMap

_primitive = Primitive("qtorch_circuit")
_primitive.multiple_results = True


def stack(members: Sequence[Any]) -> Any:
    """Arrays of one shape, along a new first axis."""
    return jnp.stack(members)


def apply(mapping: ArrayMap, *arrays: Any) -> Sequence[Any]:
    """The map's results, in JAX's default precision."""
    return _primitive.bind(*(jnp.asarray(each, float) for each in arrays), mapping=mapping)


def _evaluate(*arrays: Any, mapping: ArrayMap) -> list[Any]:
    return [jnp.asarray(each) for each in mapping(*arrays)]


def _shapes(*arrays: Any, mapping: ArrayMap) -> list[Any]:
    return [jax.core.ShapedArray(shape, arrays[0].dtype) for shape in mapping.outputs]


def _call_back(*arrays: Any, mapping: ArrayMap) -> Any:
    dtype = arrays[0].dtype
    shapes = [jax.ShapeDtypeStruct(shape, dtype) for shape in mapping.outputs]
    return jax.pure_callback(lambda *given: [each.astype(dtype) for each in mapping(*given)], shapes, *arrays)


def _push_forward(primals: Sequence[Any], tangents: Sequence[Any], mapping: ArrayMap) -> tuple[Any, Any]:
    return apply(mapping, *primals), apply(
        mapping.pushforward(), *primals, *map(ad.instantiate_zeros, tangents)
    )


def _transpose(cotangents: Sequence[Any], *arrays: Any, mapping: ArrayMap) -> list[Any]:
    """Reverse mode transposes the linear half of a pushforward."""
    assert mapping.transposed is not None
    primals, tangents = arrays[: len(arrays) // 2], arrays[len(arrays) // 2 :]
    gradients = apply(mapping.transposed, *primals, *map(ad.instantiate_zeros, cotangents))
    wanted = [
        each if ad.is_undefined_primal(own) else None for each, own in zip(gradients, tangents, strict=True)
    ]
    return [None] * len(primals) + wanted


def _batch(arrays: Sequence[Any], axes: Sequence[int | None], mapping: ArrayMap) -> tuple[Any, list[int]]:
    size = next(each.shape[axis] for each, axis in zip(arrays, axes, strict=True) if axis is not None)
    in_front = [batching.bdim_at_front(each, axis, size) for each, axis in zip(arrays, axes, strict=True)]
    return apply(mapping.batched(size), *in_front), [0] * len(mapping.outputs)


_primitive.def_impl(_evaluate)
_primitive.def_abstract_eval(_shapes)
mlir.register_lowering(_primitive, mlir.lower_fun(_call_back, multiple_results=True))
ad.primitive_jvps[_primitive] = _push_forward
ad.primitive_transposes[_primitive] = _transpose
batching.primitive_batchers[_primitive] = _batch
