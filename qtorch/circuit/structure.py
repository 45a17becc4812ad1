"""Separate a tape into its structure, which finds a cached plan, and the numbers that feed that plan.

Only PennyLane's own operators have a structure that says what they do. Any other is `OPAQUE`, and so is one
that holds a user's function: it must be expanded anew at every call.
"""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pennylane as qml
import scipy.sparse
import torch
from pennylane import measurements as mp
from torch import Tensor

from qtorch.circuit.lowering import labels
from qtorch.circuit.pennylane_internals import flatten, unflatten
from qtorch.torch_internals import in_forward_mode, is_transformed

OPAQUE = "opaque"
NUMBER, TENSOR, TRAINED = range(3)
"""Where a value comes from: NumPy or Python, a torch tensor, or a tensor of any library with a derivative."""

SIMPLE_GATES = frozenset(
    getattr(qml, name)
    for name in """
        Identity PauliX PauliY PauliZ Hadamard S T SX RX RY RZ Rot PhaseShift U1 U2 U3 GlobalPhase MultiRZ
        CNOT CY CZ CH SWAP ISWAP SISWAP PSWAP ECR CSWAP Toffoli CCZ CRX CRY CRZ CRot ControlledPhaseShift
        IsingXX IsingYY IsingZZ IsingXY SingleExcitation DoubleExcitation OrbitalRotation FermionicSWAP
        PauliRot
    """.split()  # noqa: SIM905
)
"""Gates that are just a type, wires and angles, and for ``PauliRot`` a word."""

_FIXED = (
    qml.ops.SProd,
    qml.Hermitian,
    qml.Projector,
    qml.QubitUnitary,
    qml.BlockEncode,
    qml.operation.Channel,
)
_EMBEDDINGS = (qml.StatePrep, qml.AngleEmbedding, qml.IQPEmbedding)
_DYNAMIC = (qml.ops.MidMeasure, qml.ops.Conditional, qml.allocation.Allocate, qml.allocation.Deallocate)
_MEASUREMENTS: tuple = (mp.ExpectationMP, mp.VarianceMP, mp.ProbabilityMP, mp.StateMP, mp.DensityMatrixMP)
_MEASUREMENTS += (mp.PurityMP, mp.VnEntropyMP, mp.MutualInfoMP)
_ATOMS = (type(None), int, float, complex, str, range, np.generic)


class Slot(NamedTuple):
    """The place of a value that may differ between calls. Its ``shape`` is that for one row."""

    origin: int
    per_row: bool = False
    is_complex: bool = False
    shape: tuple[int, ...] = ()


class Fixed(NamedTuple):
    """Numbers that belong to the structure, since a plan gains from knowing them."""

    contents: Hashable


class Node(NamedTuple):
    """An operator, with the structure of what it is built from."""

    kind: type
    settings: Hashable
    parts: tuple


_SCALARS = Slot(NUMBER), Slot(TENSOR), Slot(TRAINED)


class _OpaqueError(Exception):
    pass


class TensorKinds:
    """The precision and the ``device`` that the torch tensors among a tape's numbers call for."""

    def __init__(self, values: Sequence[Any] = ()) -> None:
        self.device = torch.device("cpu")
        self._dtypes: set[torch.dtype] = set()
        for value in values:
            if isinstance(value, Tensor):
                self._note(value)

    @property
    def has_tensors(self) -> bool:
        """Whether any of the numbers is a torch tensor."""
        return bool(self._dtypes)

    @property
    def dtype(self) -> torch.dtype:
        """float32 if there are floating-point tensors and none in double precision, and otherwise float64."""
        floats = [each.to_real() for each in self._dtypes if each.is_floating_point or each.is_complex]
        return torch.float32 if floats and torch.float64 not in floats else torch.float64

    def _note(self, tensor: Tensor) -> None:
        self._dtypes.add(tensor.dtype)
        if not tensor.is_cpu:
            self.device = tensor.device


class Structure(TensorKinds):
    """What a tape does, as hashable ``operations`` and ``measurements``, with its ``values`` taken out.

    ``slots`` describes each value, and ``ends`` says how many there are after each operation. ``rows`` is the
    size of the batch, if the tape is broadcast. It ``is_foreign`` if autograd or JAX is tracing a value.
    """

    def __init__(self, operations: Sequence[Any], measurements: Sequence[Any]) -> None:
        super().__init__()
        self.values: list[Any] = []
        self.slots: list[Slot] = []
        self.ends: list[int] = []
        self.rows: int | None = None
        self.is_foreign = False
        self._has_tangents = in_forward_mode()
        self.operations = tuple(map(self._operation, operations))
        self.measurements = tuple(map(self._measurement, measurements))

    def _operation(self, op: Any) -> Any:
        try:
            key = self._operator(op)
        except _OpaqueError:
            key = OPAQUE
        self.ends.append(len(self.values))
        return key

    def _measurement(self, measurement: Any) -> Any:
        kind = type(measurement)
        try:
            if kind not in _MEASUREMENTS:
                return OPAQUE
            if measurement.obs is not None:
                return kind, self._operator(measurement.obs)
            wires = measurement.raw_wires if kind is mp.MutualInfoMP else measurement.wires
            outcomes = measurement.eigvals() if kind in (mp.ExpectationMP, mp.VarianceMP) else None
            return kind, self._settings((wires, outcomes, getattr(measurement, "log_base", None)))
        except _OpaqueError:
            return OPAQUE

    def _operator(self, op: Any) -> Any:
        kind = type(op)
        if kind in SIMPLE_GATES:
            word = op.hyperparameters["pauli_word"] if kind is qml.PauliRot else None
            return kind, labels(op), word, *map(self._angle, op.data)
        if not kind.__module__.startswith("pennylane.") or isinstance(op, _DYNAMIC):
            raise _OpaqueError
        if (
            kind is qml.ops.Prod and len(op.pauli_rep or ()) == 1 and not op.data
        ):  # Most terms of a Hamiltonian.
            ((word, phase),) = op.pauli_rep.items()
            return kind, op.wires.labels, frozenset(word.items()), phase
        parts, settings = flatten(op)
        return Node(kind, self._settings(settings), tuple([self._part(each, op) for each in parts]))

    def _part(self, part: Any, owner: Any) -> Hashable:
        if isinstance(part, qml.operation.Operator):
            return self._operator(part)
        if isinstance(part, list | tuple):
            return tuple([self._part(each, owner) for each in part])
        if part is None or not (isinstance(part, int | float | complex) or _is_array(part)):
            return Fixed(self._settings(part))
        origin, shape = self._origin(part), tuple(getattr(part, "shape", ()))
        per_row = bool(shape) and _is_broadcast(part, owner)
        if scipy.sparse.issparse(part) or not (origin == TRAINED or per_row or _may_change(part, owner)):
            return Fixed(_contents(part))
        return self._slot(part, Slot(origin, per_row, _number_kind(part) == "c", shape[per_row:]))

    def _angle(self, value: Any) -> Slot:
        origin = self._origin(value)
        dimensions = getattr(value, "ndim", 0)
        if dimensions > 1 or _number_kind(value) not in "fiub":
            raise _OpaqueError
        return self._slot(value, Slot(origin, True) if dimensions else _SCALARS[origin])

    def _slot(self, value: Any, slot: Slot) -> Slot:
        if slot.per_row:
            if self.rows not in (None, rows := value.shape[0]):
                raise ValueError(f"The circuit's broadcast parameters have {self.rows} and {rows} rows.")
            self.rows = rows
        self.values.append(value)
        self.slots.append(slot)
        return slot

    def _origin(self, value: Any) -> int:
        if isinstance(value, float | int | complex | np.ndarray):
            return NUMBER
        if isinstance(value, Tensor):
            self._note(value)
            return TRAINED if value.requires_grad or self._has_tangents or is_transformed(value) else TENSOR
        if qml.math.get_interface(value) in ("autograd", "jax") and qml.math.requires_grad(value):
            self.is_foreign = True
            return TRAINED
        return NUMBER

    def _settings(self, value: Any) -> Hashable:
        """Whatever else defines an operator. All of it is fixed."""
        if isinstance(value, _ATOMS):
            return value
        if isinstance(value, qml.wires.Wires):
            return value.labels
        if isinstance(value, tuple | list):
            return tuple(map(self._settings, value))
        if isinstance(value, dict):
            return self._settings(list(value.items()))
        if isinstance(value, type) and value.__module__.startswith("pennylane."):
            return value
        if isinstance(value, qml.operation.Operator):
            inner = Structure([value], [])
            if inner.operations != (OPAQUE,):
                return inner.operations, self._settings(inner.values)
        elif _is_array(value) and self._origin(value) != TRAINED:
            return _contents(value)
        raise _OpaqueError


def _is_array(value: Any) -> bool:
    return isinstance(getattr(value, "shape", None), tuple)


def _number_kind(value: Any) -> str:
    """NumPy's letter for a value's kind of number: "f" for real, "c" for complex, "i" for whole and so on."""
    if isinstance(value, float):
        return "f"
    dtype = getattr(value, "dtype", None)
    if isinstance(dtype, torch.dtype):
        return "f" if dtype.is_floating_point else "c" if dtype.is_complex else "i"
    return (np.asarray(value).dtype if dtype is None else dtype).kind


def _may_change(value: Any, owner: Any) -> bool:
    """Whether numbers without a derivative get a slot all the same, as angles and embedded data do."""
    return isinstance(owner, _EMBEDDINGS) or (_number_kind(value) == "f" and not isinstance(owner, _FIXED))


def _is_broadcast(value: Any, owner: Any) -> bool:
    if isinstance(owner, qml.ops.op_math.ScalarSymbolicOp):
        return True
    if owner.batch_size is None:
        return False
    return any(
        value is each and value.ndim > usual
        for each, usual in zip(owner.data, owner.ndim_params, strict=False)
    )


def as_array(value: Any) -> Any:
    """Numbers of any library as NumPy's, without their derivatives. A sparse matrix stays one."""
    if isinstance(value, Tensor):
        dtype = torch.promote_types(value.dtype, torch.float32) if value.is_floating_point() else value.dtype
        return value.detach().cpu().to(dtype).numpy(force=True)
    return (
        value
        if isinstance(value, int | float | complex) or scipy.sparse.issparse(value)
        else np.asarray(value)
    )


def _contents(value: Any) -> Hashable:
    if isinstance(value, int | float | complex):
        return value
    if scipy.sparse.issparse(value):
        matrix = value.tocsr()
        return matrix.shape, *map(_contents, (matrix.data, matrix.indices, matrix.indptr))
    array = as_array(value)
    if array.dtype == object:
        raise _OpaqueError
    return array.shape, array.dtype, array.tobytes()


def rebuilt(value: Any, key: Any, stand_ins: Iterator[Tensor]) -> Any:
    """An operator, or a part of one, with the next of ``stand_ins`` in each slot of its structure ``key``."""
    if isinstance(key, Slot):
        return next(stand_ins)
    if isinstance(key, Fixed):
        return as_array(value).copy() if _is_array(value) else value
    if isinstance(key, Node):
        parts, settings = flatten(value)
        return unflatten(key.kind, rebuilt(parts, key.parts, stand_ins), settings)
    if isinstance(value, list | tuple):
        return [rebuilt(*pair, stand_ins) for pair in zip(value, key, strict=True)]
    return simple_gate(key, value.wires, stand_ins) if value.data else value


def simple_gate(key: tuple, wires: Any, stand_ins: Iterator[Tensor]) -> Any:
    """One of the `SIMPLE_GATES` from its structure, on any wires."""
    kind, _, word, *slots = key
    return kind(*(next(stand_ins) for _ in slots), *([] if word is None else [word]), wires=wires)
