"""`QuantumLayer`: a PennyLane circuit as a fast torch module."""

import copy
import inspect
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

import pennylane as qml
import torch
from torch import Tensor

from qtorch import backends
from qtorch.arguments import check
from qtorch.backends.batches import Batching
from qtorch.backends.choice import Choice, Circuit
from qtorch.backends.compiled import CompiledCircuit
from qtorch.backends.device import joined_to
from qtorch.backends.results import in_precision
from qtorch.backends.routing import Router
from qtorch.circuit.mixing import without_trace
from qtorch.circuit.pennylane_internals import QNODE_MEMBERS
from qtorch.circuit.trace import PENNYLANE_LOCK
from qtorch.nn import _copying, _exporting, _opaque
from qtorch.torch_internals import PARAMETER_TABLE, never_compiled, own_parameters, same_kinds

InitMethod = Callable[[Tensor], Tensor] | Mapping[str, Callable[[Tensor], Tensor] | Tensor] | None


class Latest(NamedTuple):
    """The latest call: its circuit, its inputs' shape and dtype, and for a replayed one the inputs."""

    circuit: Circuit
    shape: torch.Size
    dtype: torch.dtype
    inputs: Tensor | None


class Repeat(NamedTuple):
    """A compiled call. ``run`` makes it again for tensors that it ``fits``, while its guard ``holds``."""

    fits: Callable[..., bool]
    holds: Callable[[], bool]
    run: Callable[[Sequence[Tensor]], Tensor]


class Cache:
    """What a layer has worked out while its QNode's ``settings`` were these. No copy takes it along.

    ``choices`` also says for each kind of tensors whether they need converting to one precision and device.
    ``repeat`` is the latest call again, once two in a row were compiled, alike, and needed no converting.
    """

    def __init__(self, settings: tuple = (), router: Any = None) -> None:
        self.settings, self.router = settings, router
        self.choices: dict[tuple, tuple[Choice, bool]] = {}
        self.latest: Latest | None = None
        self.repeat: Repeat | None = None

    def __reduce__(self) -> tuple:
        return Cache, ()


class QuantumLayer(qml.qnn.TorchLayer):
    """A drop-in for ``qml.qnn.TorchLayer`` that runs whole batches in one kernel.

    Inputs have the shape ``(*batch, features)``. The output has the shape ``(*batch, *shape)`` for one
    measurement and ``(*batch, outputs)`` for a list of them. A tuple of n measurements gives
    ``(n, *batch, outputs)``, as in TorchLayer.

    Args:
        qnode: A QNode or a bare quantum function, with an argument ``inputs`` and one for each weight.
        weight_shapes: The shape of each weight, by argument name.
        init_method: A ``torch.nn.init`` function, or for each weight such a function or a tensor. By default
            angles are uniform in [0, 2π) radians.
        backend: ``"native"``, a PennyLane device's name, or a backend object. By default a QNode on an
            ordinary simulator runs natively, with its shots and transforms, and any other on its own device.
        batch: ``"rows"`` if the function takes one row, and ``"whole"`` if it takes ``(rows, features)``.
            It is needed only where both run and differ, as with ``inputs.mean(0)``.
    """

    _input_arg = "inputs"
    input_arg = "inputs"
    batch: Batching | None = None
    __setattr__ = torch.nn.Module.__setattr__
    __repr__ = __str__ = torch.nn.Module.__repr__

    def __init__(
        self,
        qnode: Callable[..., Any],
        weight_shapes: Mapping[str, int | Iterable[int]],
        init_method: InitMethod = None,
        backend: str | backends.Backend | None = None,
        batch: Batching | None = None,
    ) -> None:
        # TorchLayer is a base only because `qml.specs` takes no other module.
        torch.nn.Module.__init__(self)
        self.input_arg, self.batch = self._input_arg, check("batch", batch, Batching | None)
        node = qnode if isinstance(qnode, qml.QNode) else qml.QNode(qnode, qml.device("default.qubit"))
        if node.interface not in ("auto", "torch"):
            raise ValueError(f"Invalid interface '{node.interface}' for QuantumLayer")
        _check_signature(node.func, self.input_arg, set(weight_shapes))
        self.backend = backends.resolve(backend) if isinstance(backend, str) else backend

        self._names = tuple(weight_shapes)
        for name, size in weight_shapes.items():
            shape = tuple(size) if isinstance(size, Iterable) else () if size == 1 else (size,)
            self.register_parameter(name, torch.nn.Parameter(_initial(name, shape, init_method)))
        self.qnode = node
        self._cache = Cache()
        self._handle = _opaque.register(self)

    @staticmethod
    def set_input_argument(input_name: str = "inputs") -> None:
        """Name the argument that receives the inputs, for layers made from now on."""
        QuantumLayer._input_arg = input_name

    @property
    def qnode_weights(self) -> Mapping[str, Tensor]:
        """The weights, by argument name. To replace one, assign the attribute of that name."""
        return MappingProxyType({name: getattr(self, name) for name in self._names})

    @property
    def execution(self) -> str | None:
        """How the latest call, if any, ran: ``"compiled"``, ``"replayed"`` or ``"pennylane"``."""
        return self._cache.latest.circuit.execution if self._cache.latest else None

    def forward(self, inputs: Tensor) -> Tensor:
        """Run the circuit on inputs of shape ``(*batch, features)``."""
        if not isinstance(inputs, Tensor):
            raise TypeError(f"QuantumLayer takes a torch.Tensor, not {type(inputs).__name__}.")
        if not torch.compiler.is_compiling():
            if (repeat := (cache := self._cache).repeat) is not None:
                fits, holds, run = repeat
                tensors: Any = inputs, *map(own_parameters(self).get, self._names)
                if fits(*tensors) and cache.settings == self._settings() and holds():
                    return run(tensors)
            return self._run(inputs, self._weights())
        if torch.compiler.is_exporting():
            return self._export(inputs, self._weights())
        if (output := _opaque.call(self._handle, inputs, self._weights())) is not None:
            return output
        return self._run_outside_the_graph(inputs)

    def explain(self, inputs: Tensor | None = None) -> str:
        """How the layer runs these inputs, or the latest ones, and why. It runs no circuit."""
        if inputs is not None:
            self._prepare(inputs, self._weights())
        if (latest := self._cache.latest) is None:
            return "Not compiled yet: call the layer, or pass example inputs to explain()."
        return "\n".join(latest.circuit.explain(max(1, latest.shape[:-1].numel())))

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

    def __getattr__(self, name: str) -> Any:
        if name in (weights := self.__dict__.get(PARAMETER_TABLE, ())):  # Read at every step, so first.
            return weights[name]
        try:
            return torch.nn.Module.__getattr__(self, name)
        except AttributeError:
            if "qnode" not in vars(self) or (name != "func" and name not in QNODE_MEMBERS):
                raise
        # With these, `qml.draw(layer)` and `qml.specs(layer)` can treat the layer as a QNode of the inputs.
        return self._with_weights if name == "func" else getattr(self.qnode, name)

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "qnode": _copying.dump(self.qnode)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        renewed = {
            "qnode": _copying.load(*state["qnode"]),
            "_cache": Cache(),
            "_handle": _opaque.register(self),
        }
        super().__setstate__(state | renewed)

    def __deepcopy__(self, memo: dict[int, Any]) -> "QuantumLayer":
        twin: Any = object.__new__(type(self))
        memo[id(self)] = twin
        vars(twin).update(
            copy.deepcopy(super().__getstate__() | {"qnode": None}, memo),
            qnode=_copying.rebound(self.qnode, memo),
            _handle=_opaque.register(twin),
        )
        return twin

    def _with_weights(self, inputs: Tensor) -> Any:
        return self.qnode.func(**{self.input_arg: inputs}, **self.qnode_weights)

    def _example(self, inputs: Tensor | None) -> Tensor:
        if inputs is not None:
            return inputs
        if (latest := self._cache.latest) is None:
            raise ValueError(
                "Pass example inputs, or call the layer first: the circuit depends on their width."
            )
        if latest.inputs is not None:
            return latest.inputs
        return torch.eye(1, latest.shape[-1] if latest.shape else 1, dtype=latest.dtype)[0].expand(
            latest.shape
        )

    def _on_one_row(self, function: Callable[..., Any], inputs: Tensor | None) -> Any:
        """Or on more, if the quantum function takes no single row."""
        example = self._example(inputs).detach()
        rows = example.flatten(0, -2) if example.ndim > 1 else example[None]
        weights = {name: weight.detach() for name, weight in self.qnode_weights.items()}
        errors = []
        for shown in (rows[0], rows[:1], rows):
            try:
                with PENNYLANE_LOCK, without_trace(self.qnode.func):
                    return function(**{self.input_arg: shown}, **weights)
            except (IndexError, ValueError, RuntimeError) as error:
                errors.append(error)
        raise errors[0]

    def _weights(self) -> list[Tensor]:
        parameters = own_parameters(self)  # Quicker than `getattr`, which parametrizations need.
        return [parameters[name] if name in parameters else getattr(self, name) for name in self._names]

    @never_compiled
    def _run_outside_the_graph(self, inputs: Tensor) -> Tensor:
        return self._run(inputs, self._weights())

    def _export(self, inputs: Tensor, weights: list[Tensor]) -> Tensor:
        circuit = _exporting.portable_circuit(self, inputs, weights)
        working, result = _precisions(inputs, weights)
        return in_precision(circuit([in_precision(each, working) for each in (inputs, *weights)]), result)

    def _run(self, inputs: Tensor, weights: list[Tensor]) -> Tensor:
        before = (cache := self._cache).latest
        (circuit, _, converts), tensors = self._prepare(inputs, weights), [inputs, *weights]
        if converts:
            working, result = _precisions(inputs, weights)
            is_replayed = circuit.execution != "compiled"
            if (
                is_replayed and result.itemsize >= 4
            ):  # As in TorchLayer, the function sees the inputs' precision.
                working = result
            given = [in_precision(each, working).to(inputs.device) for each in tensors]
            if is_replayed and not (inputs.is_floating_point() or inputs.is_complex()):
                given[0] = inputs  # The function may index with them.
            output = in_precision(circuit(given), result)
        else:
            output = circuit(tensors)
            if isinstance(circuit, CompiledCircuit) and before == (circuit, inputs.shape, inputs.dtype, None):
                cache.repeat = Repeat(same_kinds(tensors), circuit.guard.holds, circuit.repeating(tensors))
        return output if output.requires_grad else joined_to(output, tensors)

    def _settings(self) -> tuple:
        node = self.qnode
        return node, node.func, node.device, node.shots, len(node.compile_pipeline), self.backend, self.batch

    def _prepare(self, inputs: Tensor, weights: list[Tensor]) -> tuple[Circuit, Choice, bool]:
        """The circuit for these tensors, what chose it, and whether the tensors need converting."""
        shape, qnode, cache = inputs.shape, self.qnode, self._cache
        cache.repeat = None
        if cache.settings != (settings := self._settings()):
            backend = None if self.backend is None else backends.resolve(self.backend)
            cache = self._cache = Cache(settings, Router(qnode, backend))
        key: tuple = shape[-1] if shape else None, inputs.dtype, inputs.device
        for weight in weights:
            key += weight.shape, weight.dtype, weight.device
        if (known := cache.choices.get(key)) is None:
            dtype = _precisions(inputs, weights)[0]
            converts = any((each.dtype, each.device) != (dtype, inputs.device) for each in (inputs, *weights))
            choice = Choice(qnode, cache.router, self.input_arg, self._names, self.batch, dtype)
            known = cache.choices[key] = choice, converts
        circuit = known[0].circuit(inputs, weights)
        # Drawing calls the function, and one that is replayed must see real values only.
        cache.latest = Latest(
            circuit, shape, key[1], None if circuit.execution == "compiled" else inputs.detach()
        )
        return circuit, *known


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
