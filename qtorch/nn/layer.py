"""`QuantumLayer`: a PennyLane circuit as a compiled torch module."""

import copy
import inspect
import math
from collections.abc import Callable, Iterable, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

import pennylane as qml
import torch
from torch import Tensor

from qtorch import backends
from qtorch.backends.choice import Circuit, circuit_for
from qtorch.backends.qnode import QNodeCircuit
from qtorch.circuit.guards import Guard
from qtorch.circuit.trace import PENNYLANE_LOCK
from qtorch.nn import _copying, _opaque

InitMethod = Callable[[Tensor], Tensor] | Mapping[str, Callable[[Tensor], Tensor] | Tensor] | None


class Compiled(NamedTuple):
    """A circuit that is valid while its guard holds and the QNode's settings are the same objects.

    It ``converts`` if the tensors are not all in its precision and on its device already.
    """

    circuit: Circuit
    guard: Guard
    settings: tuple
    converts: bool


class QuantumLayer(torch.nn.Module):
    """A drop-in for ``qml.qnn.TorchLayer`` that compiles its circuit and runs whole batches in one kernel.

    Inputs have the shape ``(*batch, features)``, and each row is its own sample. The output has the shape
    ``(*batch, *shape)`` for one measurement and ``(*batch, outputs)`` for a list of them. A tuple of n
    measurements gives ``(n, *batch, outputs)``, as in TorchLayer.

    Args:
        qnode: A QNode or a bare quantum function, with an argument ``inputs`` and one for each weight.
        weight_shapes: The shape of each weight, by argument name.
        init_method: A ``torch.nn.init`` function, or for each weight such a function or a tensor. By default
            angles are uniform in [0, 2π) radians.
        backend: ``"native"``, a PennyLane device's name, or a backend object. By default a QNode on an
            ordinary simulator runs natively. Shots, transforms and other devices are honoured through
            PennyLane.
    """

    _input_arg = "inputs"

    def __init__(
        self,
        qnode: Callable[..., Any],
        weight_shapes: Mapping[str, int | Iterable[int]],
        init_method: InitMethod = None,
        backend: str | backends.Backend | None = None,
    ) -> None:
        super().__init__()
        self.input_arg = self._input_arg
        self.qnode = qnode if isinstance(qnode, qml.QNode) else qml.QNode(qnode, qml.device("default.qubit"))
        if self.qnode.interface not in ("auto", "torch"):
            raise ValueError(f"Invalid interface '{self.qnode.interface}' for QuantumLayer")
        _check_signature(self.qnode.func, self.input_arg, set(weight_shapes))
        self.backend = backends.resolve(backend) if isinstance(backend, str) else backend

        self._names = tuple(weight_shapes)
        for name, size in weight_shapes.items():
            shape = tuple(size) if isinstance(size, Iterable) else () if size == 1 else (size,)
            self.register_parameter(name, torch.nn.Parameter(_initial(name, shape, init_method)))
        self._compiled: dict[tuple, Compiled] = {}
        self._closed_over: tuple[Tensor, ...] = ()
        self._handle = _opaque.register(self)
        self._latest: tuple[torch.Size, torch.dtype] | None = None

    @staticmethod
    def set_input_argument(input_name: str = "inputs") -> None:
        """Name the argument that receives the inputs, for layers made from now on."""
        QuantumLayer._input_arg = input_name

    @property
    def qnode_weights(self) -> Mapping[str, Tensor]:
        """The weights, by argument name. To replace one, assign the attribute of that name."""
        return MappingProxyType({name: getattr(self, name) for name in self._names})

    def forward(self, inputs: Tensor) -> Tensor:
        """Run the circuit on inputs of shape ``(*batch, features)``."""
        if not isinstance(inputs, Tensor):
            raise TypeError(f"QuantumLayer takes a torch.Tensor, not {type(inputs).__name__}.")
        if torch.compiler.is_compiling():
            return _opaque.call(self, inputs, self._weights())
        return self._run(inputs, self._weights())

    def explain(self, inputs: Tensor | None = None) -> str:
        """How the layer runs these inputs, or the latest ones, and why."""
        if inputs is None and self._latest is None:
            return "Not compiled yet: call the layer, or pass example inputs to explain()."
        inputs = self._example(inputs)
        return "\n".join(
            self._prepare(inputs, self._weights()).circuit.explain(max(1, inputs.shape[:-1].numel()))
        )

    def draw(self, inputs: Tensor | None = None, **options: Any) -> str:
        """The circuit for one row as text. The options are those of ``qml.draw``."""
        return self._on_one_row(qml.draw(self.qnode, **{"level": "device", **options}), inputs)

    def draw_mpl(self, inputs: Tensor | None = None, **options: Any) -> tuple[Any, Any]:
        """The circuit for one row as a matplotlib figure and axes. Takes the options of ``qml.draw_mpl``."""
        return self._on_one_row(qml.draw_mpl(self.qnode, **{"level": "device", **options}), inputs)

    def to_openqasm(self, inputs: Tensor, **options: Any) -> str:
        """The circuit for one row, with the current weights. The options are those of ``qml.to_openqasm``."""
        return self._on_one_row(qml.to_openqasm(self.qnode, **options), inputs)

    def extra_repr(self) -> str:
        return f"func={getattr(self.qnode.func, '__name__', type(self.qnode.func).__name__)}"

    def __getstate__(self) -> dict[str, Any]:
        return {
            **super().__getstate__(),
            "qnode": _copying.dump(self.qnode),
            "_compiled": {},
            "_closed_over": (),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(
            {**state, "qnode": _copying.load(*state["qnode"]), "_handle": _opaque.register(self)}
        )

    def __deepcopy__(self, memo: dict[int, Any]) -> "QuantumLayer":
        twin = memo[id(self)] = object.__new__(type(self))
        state: dict[str, Any] = {**super().__getstate__(), "qnode": None, "_compiled": {}, "_closed_over": ()}
        vars(twin).update(
            copy.deepcopy(state, memo),
            qnode=_copying.rebound(self.qnode, memo),
            _handle=_opaque.register(twin),
        )
        return twin

    def _example(self, inputs: Tensor | None) -> Tensor:
        if inputs is not None:
            return inputs
        if self._latest is None:
            raise ValueError(
                "Pass example inputs, or call the layer first: the circuit depends on their width."
            )
        shape, dtype = self._latest
        return torch.eye(1, shape[-1] if shape else 1, dtype=dtype)[0].expand(shape)

    def _on_one_row(self, function: Callable[..., Any], inputs: Tensor | None) -> Any:
        row = self._example(inputs).detach().cpu()
        row = row.reshape(-1, row.shape[-1])[0] if row.ndim > 1 else row
        weights = {name: weight.detach().cpu() for name, weight in self.qnode_weights.items()}
        with PENNYLANE_LOCK:
            try:
                return function(**{self.input_arg: row}, **weights)
            except IndexError:
                return function(**{self.input_arg: row[None]}, **weights)

    def _weights(self) -> list[Tensor]:
        parameters: dict[str, Any] = self._parameters  # Quicker than `getattr`, which parametrizations need.
        return [parameters[name] if name in parameters else getattr(self, name) for name in self._names]

    def _run(self, inputs: Tensor, weights: list[Tensor]) -> Tensor:
        compiled, tensors = self._prepare(inputs, weights), [inputs, *weights]
        if not compiled.converts:
            return compiled.circuit(tensors)
        working, result = _precisions(inputs, weights)
        tensors = [_in_precision(each, working).to(inputs.device) for each in tensors]
        if isinstance(compiled.circuit, QNodeCircuit) and not (
            inputs.is_floating_point() or inputs.is_complex()
        ):
            tensors[0] = inputs  # The function may index with them.
        return _in_precision(compiled.circuit(tensors), result)

    def _prepare(self, inputs: Tensor, weights: list[Tensor]) -> Compiled:
        shape, qnode = inputs.shape, self.qnode
        key: list[Any] = [shape[-1] if shape else None, inputs.dtype, inputs.device]
        for weight in weights:
            key += weight.shape, weight.dtype, weight.device
        settings = (qnode, qnode.func, qnode.device, qnode.shots, len(qnode.compile_pipeline), self.backend)
        compiled = self._compiled.get(tuple(key))
        if compiled is None or compiled.settings != settings or not compiled.guard.holds():
            if torch.jit.is_tracing():
                raise RuntimeError("torch.jit.trace cannot record a QuantumLayer. Use torch.compile.")
            guard, dtype = Guard(qnode.func), _precisions(inputs, weights)[0]
            converts = any((each.dtype, each.device) != (dtype, inputs.device) for each in (inputs, *weights))
            named = dict(zip(self._names, weights, strict=True))
            circuit = circuit_for(qnode, self.backend, guard, self.input_arg, inputs, named, dtype)
            compiled = self._compiled[tuple(key)] = Compiled(circuit, guard, settings, converts)
        self.__dict__["_latest"] = shape, key[1]
        return compiled


def _in_precision(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    return tensor.to(dtype.to_complex() if tensor.is_complex() else dtype)


def _precisions(inputs: Tensor, weights: list[Tensor]) -> tuple[torch.dtype, torch.dtype]:
    """The dtype to compute in, and that of the result: the inputs' own, except for integers and autocast."""
    double = any(each.dtype in (torch.float64, torch.complex128) for each in (inputs, *weights))
    working = torch.float64 if double else torch.float32
    reduced = inputs.dtype.itemsize < 4 and torch.is_autocast_enabled(inputs.device.type)
    follows_inputs = (inputs.is_floating_point() or inputs.is_complex()) and not reduced
    return working, inputs.dtype.to_real() if follows_inputs else working


def _check_signature(function: Callable[..., Any], input_name: str, weights: set[str]) -> None:
    parameters = inspect.signature(function).parameters
    kinds = {parameter.kind for parameter in parameters.values()}
    if input_name not in parameters:
        raise TypeError(f"The quantum function needs an argument named {input_name!r} for the inputs.")
    if input_name in weights:
        raise ValueError(f"{input_name!r} receives the inputs, so it must not be in weight_shapes.")
    if inspect.Parameter.VAR_POSITIONAL in kinds:
        raise TypeError("The quantum function must not take *args.")
    required = {
        name
        for name, each in parameters.items()
        if each.default is each.empty and each.kind != each.VAR_KEYWORD
    }
    if missing := required - weights - {input_name}:
        raise ValueError(f"weight_shapes must give a shape for every weight, and lacks {sorted(missing)}.")
    if inspect.Parameter.VAR_KEYWORD not in kinds and (unknown := weights - set(parameters)):
        raise ValueError(f"weight_shapes names {sorted(unknown)}, which the quantum function does not take.")


def _initial(name: str, shape: tuple[int, ...], init_method: InitMethod) -> Tensor:
    """Draws the same random numbers as TorchLayer does, so that a seed gives the same weights."""
    method = init_method[name] if isinstance(init_method, Mapping) else init_method
    if isinstance(method, Tensor):
        if method.shape != shape:
            raise ValueError(
                f"The tensor given for {name!r} has the shape {tuple(method.shape)}, not {shape}."
            )
        return method
    empty = torch.empty(shape or 1)
    return (torch.nn.init.uniform_(empty, b=2 * math.pi) if method is None else method(empty)).reshape(shape)
