"""Present a compiled layer to ``torch.export`` as standard operations, which run without qtorch."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from qtorch import backends
from qtorch.backends.batches import made_up
from qtorch.backends.compiled import CompiledCircuit
from qtorch.circuit.prologue import cast
from qtorch.engine.portable import NotExportableError, PortableRunner
from qtorch.nn._opaque import outside_the_graph
from qtorch.torch_internals import is_fake, tree_map_only, without_export_patches

_TRIAL_ROWS = 3  # Several, so that a function which mixes the rows of a batch is noticed.


def portable_circuit(layer: Any, inputs: Tensor, weights: Sequence[Tensor]) -> CompiledCircuit:
    """The circuit of a `QuantumLayer` for inputs like these, as operations that the exporter can record.

    The exporter's own parameters are stand-ins without values, and stay parameters of the graph. Weights
    with values are constants to it, so their gates are multiplied out beforehand.
    """
    if torch.compiler.is_dynamo_compiling():
        raise NotExportableError("Export a QuantumLayer with strict=False, which is torch's default.")
    require_exact(layer)
    shape = (_TRIAL_ROWS, int(inputs.shape[-1])) if inputs.ndim > 1 else tuple(map(int, inputs.shape))
    kinds = [(shape, inputs.dtype), *((tuple(each.shape), each.dtype) for each in weights)]
    device = inputs.device

    @torch.no_grad()
    def build() -> CompiledCircuit:
        rows, *trial = (made_up(shape, dtype, device) for shape, dtype in kinds)
        layer._prepare(rows.new_empty(0, *shape[-1:]), trial)  # This traces, and must see the stand-ins.
        with _MadeUpValues():
            circuit = layer._prepare(rows, trial)[0]
        if circuit.execution != "compiled":
            raise NotExportableError(
                f"Only a compiled circuit can be exported, and {circuit.explain(_TRIAL_ROWS)[0]}."
            )
        trace, dtype, known = circuit.trace, circuit.dtype, {}
        if not any(map(is_fake, (*weights, *trace.outside))):
            operands = trace.prologue((rows, *weights, *trace.outside), rows.shape[:-1].numel())
            shared = (number for number, each in enumerate(trace.program.operands) if not each.per_row)
            known = {number: cast(operands[number], dtype) for number in shared}
        like = torch.empty(0, dtype=dtype, device=device)
        return CompiledCircuit(trace, circuit.guard, PortableRunner(trace.program, known, like), dtype)

    with without_export_patches():  # They would make a pure function look impure.
        return outside_the_graph(build)


class _MadeUpValues(TorchFunctionMode):
    """Lets a function that closes over the exporter's stand-ins be tried out on numbers."""

    def __torch_function__(
        self, function: Any, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        def with_values(tensor: Tensor) -> Tensor:
            return made_up(tensor.shape, tensor.dtype, tensor.device) if is_fake(tensor) else tensor

        if getattr(function, "__name__", "") != "__get__":
            args, kwargs = tree_map_only(Tensor, with_values, (args, kwargs))
        return function(*args, **kwargs or {})


def require_exact(layer: Any) -> None:
    """Raise `NotExportableError` if a `QuantumLayer` has shots or noise. It runs no circuit."""
    backend = backends.resolve(layer.backend)
    if backend.capabilities.shots or backend.capabilities.noise:
        raise NotExportableError(
            f"An exported graph has neither shots nor noise, and this circuit runs on {backend.describe()}. "
            "To export the exact circuit, whose results differ, choose backend=native."
        )
    if layer.qnode.shots:
        raise NotExportableError(
            "An exported graph has no shots, and this QNode asks for them. Remove them to export the circuit."
        )
