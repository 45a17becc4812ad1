"""The Fubini-Study metric of a quantum layer's state with respect to its weights."""

from collections.abc import Mapping, Sequence
from typing import Any

import pennylane as qml
import torch
from torch import Tensor
from torch.func import functional_call, vmap

from qtorch.nn import QuantumLayer

# Differences of states hold for any use of a weight (shared, scaled, in any gate), where shift rules do not.
# In double precision this shift leaves a relative error near 1e-7.
_SHIFT = 1e-7
_CHUNK_BYTES = 2**23
_MAX_BYTES = 2**31
_BLOCK_WEIGHTS = 48


def metric_tensor(layer: QuantumLayer, inputs: Tensor) -> Tensor:
    """g_ij = Re(⟨∂iψ|∂jψ⟩ − ⟨∂iψ|ψ⟩⟨ψ|∂jψ⟩), averaged over the rows of `inputs` (*batch, features).

    Returns (weights, weights) in float64, over the flattened `layer.qnode_weights` in order. It is the full
    matrix, as `qml.adjoint_metric_tensor` gives, and a quarter of the quantum Fisher information.
    """
    return StateLayer(layer).metric(inputs, layer.qnode_weights, list(layer.qnode_weights))


class StateLayer(QuantumLayer):
    """Simulates the state that `layer` measures, on no other backend than the engine."""

    _input_arg = "inputs"

    def __init__(self, layer: QuantumLayer) -> None:
        function, input_arg = layer.qnode.func, layer.input_arg

        def state(inputs: Tensor, **weights: Tensor) -> Any:
            measured = function(**{input_arg: inputs}, **weights)
            for measurement in qml.pytrees.flatten(measured, _is_measurement)[0]:
                qml.QueuingManager.remove(measurement)
            return qml.state()

        shapes = {name: weight.shape for name, weight in layer.qnode_weights.items()}
        super().__init__(state, shapes, torch.nn.init.zeros_, batch=getattr(layer, "batch", None))
        self._wires_by_width: dict[int, int] = {}

    @torch.no_grad()
    def metric(self, inputs: Tensor, weights: Mapping[str, Tensor], varied: Sequence[str]) -> Tensor:
        """As `metric_tensor`, at `weights` and over those named in `varied`."""
        rows = (
            inputs.detach().reshape(-1, inputs.shape[-1]).to(torch.promote_types(inputs.dtype, torch.float64))
        )
        weights = {name: weight.detach().double() for name, weight in weights.items()}
        shifted = _shifted({name: weights[name] for name in varied})
        size = sum(weights[name].numel() for name in varied)

        wires = self.wire_count(rows)
        row_bytes = (size + 1) * 2**wires * torch.complex128.itemsize
        if row_bytes > _MAX_BYTES:
            raise ValueError(
                f"The natural gradient's metric needs a whole state of {wires} wires for each of {size} "
                f"weights, which is {row_bytes / 2**30:,.0f} GiB. Use fewer wires, or another optimiser."
            )
        total = rows.new_zeros(size, size, dtype=torch.float64)
        for chunk in rows.split(max(1, _CHUNK_BYTES // row_bytes)):
            total += _summed_metric(vmap(self._states, (0, None, None))(shifted, weights, chunk))
        return total / len(rows)

    def wire_count(self, rows: Tensor) -> int:
        """From the gate list, so that a state too large for memory is never attempted."""
        if (width := rows.shape[-1]) not in self._wires_by_width:
            tape = self._on_one_row(qml.tape.make_qscript(self.qnode.func), rows)
            self._wires_by_width[width] = len(tape.wires)
        return self._wires_by_width[width]

    def _states(self, changed: dict[str, Tensor], weights: dict[str, Tensor], rows: Tensor) -> Tensor:
        return functional_call(self, weights | changed, (rows,))


def _is_measurement(value: Any) -> bool:
    return isinstance(value, qml.measurements.MeasurementProcess)


def _shifted(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Copies (1 + size, *shape) of `weights`: first as they are, then with each element shifted in turn."""
    sizes = [weight.numel() for weight in weights.values()]
    shifts = _SHIFT * torch.eye(1 + sum(sizes), dtype=torch.float64)[:, 1:]
    return {
        name: weight + part.reshape(-1, *weight.shape).to(weight.device)
        for (name, weight), part in zip(weights.items(), shifts.split(sizes, dim=1), strict=True)
    }


def _summed_metric(states: Tensor) -> Tensor:
    """The sum of the rows' metrics. Uses up `states` (1 + size, rows, amplitudes), at `_shifted` weights."""
    states = states.contiguous()  # If no weight reaches the state, `vmap` repeats one in place.
    state, differences = states[0], states[1:].sub_(states[0])
    # Re⟨a|b⟩ is the dot product of the real views, which halves the work.
    parts = torch.view_as_real(differences).flatten(2)
    both = torch.view_as_real(torch.stack([state, 1j * state], 1)).flatten(2)
    overlaps = (both @ parts.permute(1, 2, 0)).flatten(0, 1).T
    return (_gram(parts.flatten(1)) - overlaps @ overlaps.T) / _SHIFT**2


def _gram(vectors: Tensor) -> Tensor:
    """``vectors @ vectors.T``. It is symmetric, so the blocks above the diagonal are not multiplied out."""
    lower = vectors.new_zeros(len(vectors), len(vectors))
    for start in range(0, len(vectors), _BLOCK_WEIGHTS):
        end = start + _BLOCK_WEIGHTS
        lower[start:end, :end] = vectors[start:end] @ vectors[:end].T
    return lower.tril() + lower.tril(-1).T
