"""Ablations: the same model with its circuits frozen, separable or linear, to show what they contribute."""

import copy
import logging
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from typing import Any, Literal, TypeVar

import pennylane as qml
import torch
from torch import Tensor, nn

from qtorch.arguments import check
from qtorch.circuit.separable import separable
from qtorch.nn.layer import QuantumLayer

log = logging.getLogger(__name__)

Ablation = Literal["frozen", "separable", "linear"]
M = TypeVar("M", bound=nn.Module)

_TRIAL_ROWS = 8


def ablate(model: M, ablation: Ablation, inputs: Tensor | None = None) -> M:
    """Change every `QuantumLayer` and `TorchLayer` of `model` in place, and return the model.

    Args:
        ablation: "frozen" keeps the circuits' weights as they are. "separable" removes the gates that couple
            wires. "linear" puts a `LinearMap` in each circuit's place.
        inputs: A batch on which a copy of the model is called. With it, linear maps get their size at once,
            and weights that a quantum function takes from elsewhere in the model are frozen too.
    """
    ablation, layers = check("ablation", ablation, Ablation), circuits_in(model)
    if not layers:
        raise ValueError(
            f"ablation={ablation} changes a model's quantum layers, and "
            f"{type(getattr(model, 'network', model)).__name__} has none."
        )
    if ablation == "linear" and "" in layers:
        raise ValueError("A layer cannot replace itself. Put it in a module, such as nn.Sequential(layer).")
    for layer in layers.values():
        if ablation == "frozen":
            layer.requires_grad_(False)
        elif ablation == "separable":
            layer.qnode = copy.copy(layer.qnode)  # Another model may share it.
            layer.qnode.func = separable(layer.qnode.func)
    if ablation == "linear":
        maps = {layer: LinearMap(layer) for layer in layers.values()}
        for name, module in list(model.named_modules(remove_duplicate=False)):
            if module in maps:
                model.set_submodule(name, maps[module])
    if inputs is not None:
        twin = trial_copy(model)
        seen = record_inputs(twin)
        with torch.no_grad(), torch.random.fork_rng(devices=[]):
            twin(inputs)
        complete(model, ablation, seen)
    return model


def circuits_in(model: nn.Module) -> dict[str, Any]:
    """The model's quantum layers, by name."""
    return {name: module for name, module in model.named_modules() if isinstance(module, qml.qnn.TorchLayer)}


def circuit_parameters(model: nn.Module, inputs: Mapping[str, Tensor] | None = None) -> list[nn.Parameter]:
    """The weights of the model's quantum layers, and any other parameters that their functions use.

    The latter show in the gates for `inputs`, by the layer's name, or else for a layer's latest inputs.
    """
    layers, parameters = circuits_in(model), list(model.parameters())
    inside = {id(each) for layer in layers.values() for each in layer.parameters()}
    others = [each for each in parameters if id(each) not in inside and each.is_floating_point()]
    frozen = [each for each in others if not each.requires_grad]
    try:
        for each in frozen:
            each.requires_grad_(True)
        for name, layer in layers.items() if others else ():
            if angles := _trained_angles(layer, (inputs or {}).get(name)):
                slopes = torch.autograd.grad(angles, others, allow_unused=True)
                inside |= {id(each) for each, slope in zip(others, slopes, strict=True) if slope is not None}
    finally:
        for each in frozen:
            each.requires_grad_(False)
    return [each for each in parameters if id(each) in inside]


def trial_copy(model: M) -> M:
    """A copy that can be called without a trace on the model, and without cost on its backend."""
    backends = {id(layer.backend): None for layer in model.modules() if isinstance(layer, QuantumLayer)}
    return copy.deepcopy(model, backends)


def record_inputs(model: nn.Module) -> dict[str, Tensor]:
    """A dictionary that gets the first inputs of each quantum layer and linear map, by name, once called."""
    seen: dict[str, Tensor] = {}
    names = {
        module: name
        for name, module in model.named_modules()
        if isinstance(module, qml.qnn.TorchLayer | LinearMap)
    }

    def record(module: Any, args: tuple, kwargs: dict[str, Any]) -> None:
        if (inputs := (*args, *kwargs.values())[0]).numel():
            seen.setdefault(names[module], inputs.detach())

    for module in names:
        module.register_forward_pre_hook(record, with_kwargs=True)
    return seen


def complete(model: nn.Module, ablation: Ablation, inputs: Mapping[str, Tensor]) -> None:
    """The part of an ablation that needs the `inputs` which `record_inputs` found."""
    if ablation == "frozen":
        if not (weights := circuit_parameters(model, inputs)):
            log.warning("The circuits have no weights, so ablation=frozen changes nothing.")
        for weight in weights:
            weight.requires_grad_(False)
    for name, rows in inputs.items():
        if isinstance(module := model.get_submodule(name), LinearMap):
            module.size_for(rows)


class LinearMap(nn.Module):
    """A trainable x ↦ Wx + b that takes and gives the shapes of the `circuit` whose place it has.

    It gets its size from its first inputs (*batch, features), or from a saved state. It starts near the
    circuit's mean output, and is not bound to the range of an expectation value or a probability.
    """

    def __init__(self, circuit: nn.Module) -> None:
        super().__init__()
        like = next(circuit.parameters(), torch.empty(0))
        self.weight, self.bias = nn.Parameter(like.new_empty(0)), nn.Parameter(like.new_empty(0))
        # The batch's axis in the output, which is 1 for a tuple of measurements; and whether it is complex.
        self.layout = nn.Buffer(torch.zeros(2, dtype=torch.long))
        self._batch_axis, self._is_complex = 0, False
        self._pending = [circuit]  # In a list, so that its weights are no longer the model's.
        self._seed = int(torch.randint(2**31, ()))
        self.register_load_state_dict_pre_hook(_take_saved_size)

    def forward(self, inputs: Tensor) -> Tensor:
        """(*batch, features) to what the circuit would give."""
        self.size_for(inputs)
        rows = self._real(inputs)
        if rows.shape[-1] != self.weight.shape[1]:
            raise ValueError(f"This linear map takes {self.weight.shape[1]} inputs, not {rows.shape[-1]}.")
        flat = nn.functional.linear(rows, self.weight, self.bias.flatten())
        output = flat.reshape((*rows.shape[:-1], *self.bias.shape))
        output = output.to(inputs.dtype) if inputs.is_floating_point() else output
        output = torch.view_as_complex(output) if self._is_complex else output
        return output.movedim(rows.ndim - 1, 0) if self._batch_axis else output

    def size_for(self, inputs: Tensor) -> None:
        """Draw the weights for inputs like these, unless that has been done."""
        if not self._pending:
            return
        with torch.inference_mode(False), torch.no_grad(), torch.random.fork_rng(devices=[]):
            circuit, rows = trial_copy(self._pending[0]), inputs.reshape(-1, inputs.shape[-1]).cpu()
            rows = rows if len(rows) else rows.new_ones(1, rows.shape[1])
            fewer, more = (circuit(rows[torch.arange(_TRIAL_ROWS + n) % len(rows)]) for n in (0, 1))
            axes = [axis for axis in range(more.ndim) if fewer.shape[axis] != more.shape[axis]]
            if axes not in ([0], [1]):
                raise ValueError("ablation=linear needs circuits that give one result for each row.")
            outputs = self._real(more.movedim(axes[0], 0), flatten=False)
            features = self._real(rows).shape[-1]
            bound = float(outputs.square().mean().sqrt()) / features**0.5
            weight = torch.empty(outputs[0].numel(), features)
            weight.uniform_(-bound, bound, generator=torch.Generator().manual_seed(self._seed))
            self._take(weight, outputs.mean(0), torch.tensor([axes[0], more.is_complex()]))

    def _take(self, weight: Tensor, bias: Tensor, layout: Tensor) -> None:
        self.weight.data, self.bias.data = weight.to(self.weight, copy=True), bias.to(self.bias, copy=True)
        self._batch_axis, self._is_complex = self.layout.copy_(layout).tolist()
        self._pending = []

    def _real(self, values: Tensor, flatten: bool = True) -> Tensor:
        if values.is_complex():
            values = torch.view_as_real(values).flatten(-2) if flatten else torch.view_as_real(values)
        return values.to(self.weight.dtype)


def _take_saved_size(module: LinearMap, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    saved = [state.get(prefix + name) for name in ("weight", "bias", "layout")]
    if module._pending and all(each is not None and each.numel() for each in saved):
        module._take(*saved)  # type: ignore[arg-type]


@torch.enable_grad()
def _trained_angles(layer: Any, inputs: Tensor | None) -> list[Tensor]:
    """The sum of each gate parameter that depends on a weight from outside the layer."""
    record, tape = qml.tape.make_qscript(layer.qnode.func), None
    if isinstance(layer, QuantumLayer):
        # Its latest inputs may be none, or have no rows. A count must not cost a finished run.
        with suppress(Exception) if inputs is None else nullcontext():
            tape = layer._on_one_row(record, inputs)
    elif inputs is not None:
        tape = record(**{layer.input_arg: inputs}, **layer.qnode_weights)
    values = [] if tape is None else tape.get_parameters(trainable_only=False)
    return [each.abs().sum() for each in values if isinstance(each, Tensor) and each.requires_grad]
