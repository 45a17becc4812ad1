"""Turn a function of networks and `QuantumLayer`s into an ONNX model that takes any number of rows."""

import logging
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool2d
from torch.overrides import TorchFunctionMode

from qtorch.engine.portable import NotExportableError
from qtorch.nn._exporting import require_exact
from qtorch.nn.layer import QuantumLayer

OPSET = 18
IR_VERSION = 8
"""The file format that goes with that operator set. Experiments' frameworks often have an old runtime."""


def to_onnx(
    function: Callable[..., Tensor], model: nn.Module, examples: Mapping[str, Tensor], output: str
) -> Any:
    """The ``onnx.ModelProto`` of a `function` that calls `model`, whose weights become constants.

    `examples` are the function's arguments, each (rows, ...) with several rows, by their names in the file.
    """
    for layer in model.modules():
        if isinstance(layer, QuantumLayer):
            require_exact(layer)
    arguments = tuple(examples.values())
    with torch.no_grad(), _quietly():
        function(*arguments)  # A module may fill a cache at its first call.
        try:
            shapes = (({0: torch.export.Dim.DYNAMIC},) * len(arguments),)
            graph = torch.export.export(_Graph(function).eval(), arguments, dynamic_shapes=shapes)
            converted = torch.onnx.export(
                graph, input_names=list(examples), output_names=[output], opset_version=OPSET, verbose=False
            )
        except NotExportableError:
            raise
        except Exception as error:
            raise NotExportableError(
                f"torch cannot export this model: {_first_lines(error)}\nA network must use operations that "
                "ONNX has, must not branch on its inputs, and must write x.shape[0] in place of len(x)."
            ) from error
    assert converted is not None
    return _tidied(converted.model_proto)


class _Graph(nn.Module):
    """It hides the model from the exporter, which then leaves the weights their values."""

    def __init__(self, function: Callable[..., Tensor]) -> None:
        super().__init__()
        self._hidden = lambda *arguments: function(*arguments)

    def forward(self, *arguments: Tensor) -> Tensor:
        with _Substitutes():
            return self._hidden(*arguments)


def _searchsorted(ordered: Tensor, values: Tensor, *, right: bool = False, side: str | None = None) -> Tensor:
    compare = torch.le if right or side == "right" else torch.lt
    return compare(ordered[..., None, :], values[..., None]).sum(-1)


def _average_pool(images: Tensor, output_size: Any) -> Tensor:
    """Each axis is averaged by a matrix, since ONNX pools only over windows of one size."""
    sizes = (output_size, output_size) if isinstance(output_size, int) else output_size
    matrices = []
    for old, new in zip(images.shape[-2:], sizes, strict=True):
        count = new or old
        windows = [range(place * old // count, -(-(place + 1) * old // count)) for place in range(count)]
        shares = [[(pixel in window) / len(window) for window in windows] for pixel in range(old)]
        matrices.append(torch.tensor(shares, dtype=images.dtype))
    return matrices[0].T @ images @ matrices[1]


def _copysign(sizes: Tensor, signs: Tensor | float) -> Tensor:
    return torch.where(torch.as_tensor(signs) < 0, -sizes.abs(), sizes.abs())


def _sort(values: Tensor, dim: int = -1, descending: bool = False, stable: bool = False) -> Any:
    """ONNX sorts by TopK, which is always stable, but the exporter has no rule for a sort that says so."""
    return values.topk(values.shape[dim], dim, largest=descending)


_SUBSTITUTES: dict[Any, Callable[..., Tensor]] = {
    Tensor.sort: _sort,
    torch.searchsorted: _searchsorted,
    adaptive_avg_pool2d: _average_pool,
    torch.copysign: _copysign,
    Tensor.copysign: _copysign,
}


class _Substitutes(TorchFunctionMode):
    """Writes the operations that ONNX lacks with those that it has."""

    def __torch_function__(
        self, function: Any, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        return _SUBSTITUTES.get(function, function)(*args, **kwargs or {})


def _tidied(model: Any) -> Any:
    """Name the batch axis, and drop the exporter's notes, which hold the paths of the user's files."""
    graph = model.graph
    del graph.value_info[:]
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        del part.metadata_props[:]
    for value in (*graph.input, *graph.output):
        value.type.tensor_type.shape.dim[0].dim_param = "rows"
    model.ir_version = IR_VERSION
    return model


def _first_lines(error: BaseException) -> str:
    """The start of the error at the root of a chain."""
    while error.__cause__ is not None:
        error = error.__cause__
    return " ".join(str(error).strip().splitlines()[:2])


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter logs each of its passes, and warns of torch's own deprecations."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
