"""Turn PennyLane operators into the gates of a `Program`."""

import math
import operator
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pennylane as qml
import torch
from torch import Tensor

from qtorch.checks import require_circuit_size
from qtorch.circuit.program import (
    CONSTANT,
    Angle,
    Channel,
    ComplexOperand,
    Controls,
    Gate,
    Preparation,
    Reflection,
    Rotation,
    Unitary,
)
from qtorch.circuit.recorder import Recorder
from qtorch.circuit.symbols import NeedsMatrixError, UntraceableError

MAX_DENSE_WIRES = 8
"""The widest gate that is applied as a matrix."""

_WORDS = {qml.RX: "X", qml.RY: "Y", qml.RZ: "Z", qml.IsingXX: "XX", qml.IsingYY: "YY", qml.IsingZZ: "ZZ"}
_REFLECTIONS: dict[type, Any] = {qml.PauliX: "X", qml.PauliZ: "Z", qml.Hadamard: "H"}
_PHASES = {qml.S: math.pi / 2, qml.T: math.pi / 4}
_NOTHING = (qml.Identity, qml.Barrier, qml.WireCut, qml.Snapshot)
_LAYERS = (qml.StronglyEntanglingLayers, qml.BasicEntanglerLayers, qml.SimplifiedTwoDesign, qml.RandomLayers)
_STARTS = (qml.StatePrep, qml.MottonenStatePreparation)


class RawAmplitudes(NamedTuple):
    """What a state preparation was given, before zero padding and normalisation, which the engine does."""

    values: Any
    norm: Any

    def completed(self, wires: int, normalized: bool = True) -> Tensor:
        """All ``2 ** wires`` amplitudes."""
        vector = torch.as_tensor(self.values).flatten()
        vector = torch.nn.functional.pad(vector, (0, (1 << wires) - len(vector)))
        return vector / torch.linalg.norm(vector) if normalized and self.norm == "divide" else vector


def _two_level(op: Any, axis: Callable[..., Any], sign: float) -> list[Any]:
    """A rotation between the states 0..01..1 and 1..10..0: CNOTs make them differ on the first wire alone."""
    first, *others = op.wires
    ladder = [qml.CNOT([first, wire]) for wire in others]
    values = [index >= len(op.wires) // 2 for index in range(1, len(op.wires))]
    return [*ladder, qml.ops.Controlled(axis(sign * op.data[0], first), others, values), *ladder]


_RULES: dict[type, Callable[[Any], list[Any]]] = {
    qml.SingleExcitation: lambda op: _two_level(op, qml.RY, 1.0),
    qml.DoubleExcitation: lambda op: _two_level(op, qml.RY, 1.0),
    qml.IsingXY: lambda op: _two_level(op, qml.RX, -1.0),
    qml.PauliY: lambda op: [qml.Z(op.wires), qml.X(op.wires), qml.GlobalPhase(-math.pi / 2)],
}
"""Decompositions that cost the engine less than PennyLane's own."""


def require_bits(bits: Tensor) -> Tensor:
    """PennyLane's check of a basis state, which it can only make on values."""
    if not ((bits == 0) | (bits == 1)).all():
        raise ValueError("A basis state must consist of 0s and 1s.")
    return bits.detach()


def labels(op: Any) -> tuple[Hashable, ...]:
    """An operator's wires. A controlled one would build and check them anew each time that it is asked."""
    if isinstance(op, qml.ops.Controlled):
        return op.control_wires.labels + labels(op.base)
    return op.wires.labels


def starting_places(operations: Sequence[Any], kinds: Any = _STARTS) -> list[int]:
    """The places of the state preparations that act on wires which nothing has touched before."""
    places = []
    last = max((place for place, op in enumerate(operations) if isinstance(op, kinds)), default=-1)
    touched: set[Hashable] = set()
    for place, op in enumerate(operations[: last + 1]):
        if isinstance(op, kinds) and touched.isdisjoint(labels(op)):
            places.append(place)
        touched.update(labels(op))
    return places


class WireNumbers(dict[Hashable, int]):
    """Each wire's position. A work wire that only a decomposition brings in gets the next one."""

    def __missing__(self, label: Hashable) -> int:
        return self.setdefault(label, len(self))


class Lowering:
    """Lowers the operators of one trace. ``operands`` lists the sources that the gates read, in order.

    Without ``dense``, fixed matrices become rotations, as devices that shift parameters need.
    """

    def __init__(self, recorder: Recorder, wires: Iterable[Hashable], dense: bool) -> None:
        self._allows_dense = dense
        self.number = WireNumbers({label: index for index, label in enumerate(wires)})
        require_circuit_size(wires=len(self.number))
        self.operands: dict[int, int] = {}
        self._recorder, self._table = recorder, recorder.table

    def circuit(self, operations: list[Any]) -> tuple[Preparation | None, list[Gate]]:
        """The starting state, made of the preparations on untouched wires, and the gates that follow."""
        starts, from_zero = starting_places(operations), starting_places(operations, qml.BasisState)
        gates: list[Gate] = []
        for place, op in enumerate(operations):
            if place in from_zero and self.varies(op.data[0]):  # RY keeps the arithmetic real.
                gates += self.gates([qml.RY(angle, wire) for angle, wire in self._flips(op)])
            elif place not in starts:
                gates += self.gates([op])
            require_circuit_size(gates=len(gates))
        return self.preparation([operations[place] for place in starts]) if starts else None, gates

    def gates(self, operations: Iterable[Any]) -> list[Gate]:
        """The gates of operators that may act on any state."""
        return [gate for op in operations for gate in self._gates(op, (), inverse=False)]

    def follow(self, value: Any) -> Any:
        """A parameter as the trace knows it: a closed-over trainable tensor becomes its stand-in."""
        return self._recorder.adopt(value) if isinstance(value, Tensor) else value

    def varies(self, value: Any) -> bool:
        """Whether a parameter depends on inputs or weights."""
        return self._table.is_tracked(self.follow(value))

    def operand(self, values: Any) -> int:
        """The number of a new operand that holds these real values."""
        return self._operand_number(self._table.source_of(self.follow(values)))

    def complex_operand(self, values: Any) -> ComplexOperand:
        """Operands for the two parts of a tensor or an array."""
        if self.varies(values):
            parts = (values.real, values.imag) if values.is_complex() else (values, None)
        else:
            numbers = self._table.symbols(values)["offset"]
            parts = numbers.real, numbers.imag if numbers.imag.any() else None
        return ComplexOperand(self.operand(parts[0]), None if parts[1] is None else self.operand(parts[1]))

    def _operand_number(self, source: int) -> int:
        return self.operands.setdefault(source, len(self.operands))

    def _angle(self, value: Any) -> Angle:
        value = self.follow(value)
        if isinstance(value, float | int):
            return Angle.constant(float(value))
        symbols = self._table.symbols(
            value.real if isinstance(value, Tensor) and value.is_complex() else value
        )
        if symbols.size != 1:
            raise UntraceableError("one gate is given several angles that are not rows of the batch")
        source, element, scale, offset = symbols.item()
        if source == CONSTANT:
            return Angle.constant(offset.real)
        return Angle(self._operand_number(source), element, scale, offset.real)

    def _gates(self, op: Any, controls: Controls, inverse: bool) -> list[Gate]:
        kind, wires = type(op), [self.number[label] for label in op.wires]
        if kind in _REFLECTIONS:
            return [Reflection(_REFLECTIONS[kind], wires[0], controls)]
        if rotations := self._rotations(op, wires, controls):
            return (
                [Rotation(r.word, r.angle.times(-1.0), r.controls) for r in rotations[::-1]]
                if inverse
                else [*rotations]
            )
        if isinstance(op, _NOTHING):
            return []
        if isinstance(op, qml.operation.Channel) and not controls and not inverse:
            return [self._channel(op, tuple(wires))]
        if isinstance(op, qml.ops.Controlled):
            more = zip(op.control_wires, op.control_values, strict=True)
            return self._gates(
                op.base, controls + tuple((self.number[w], int(bit)) for w, bit in more), inverse
            )
        if isinstance(op, qml.ops.Adjoint):
            return self._gates(op.base, controls, not inverse)
        if isinstance(op, _LAYERS):  # Each angle is a gate, so they need not be built to be counted.
            require_circuit_size(gates=sum(math.prod(qml.math.shape(each)) for each in op.data))
        pieces = self._decompose(op)
        if pieces is None and not self._allows_dense:
            if any(map(self.varies, op.data)) or not op.has_matrix:
                raise NeedsMatrixError(f"{op.name} cannot be written as rotations")
            pieces = qml.QubitUnitary(self._fixed_matrix(op), op.wires).decomposition()
        if pieces is None:
            return [self._dense(op, wires, controls, inverse)]
        gates: list[Gate] = []
        for piece in pieces[::-1] if inverse else pieces:
            gates += self._gates(piece, controls, inverse)
            require_circuit_size(gates=len(gates))
        return gates

    def _rotations(self, op: Any, wires: list[int], controls: Controls) -> list[Rotation]:
        """The gates of an operator that is made of Pauli rotations and phases; none for any other."""
        kind = type(op)

        def rotation(letters: str, angle: Angle) -> Rotation:
            return Rotation(
                tuple(pair for pair in zip(wires, letters, strict=False) if pair[1] != "I"), angle, controls
            )

        if kind in _WORDS:
            return [rotation(_WORDS[kind], self._angle(op.data[0]))]
        if kind is qml.Rot:
            return [
                rotation(letter, self._angle(value)) for letter, value in zip("ZYZ", op.data, strict=True)
            ]
        if kind in (qml.PauliRot, qml.MultiRZ):
            return [rotation(op.hyperparameters.get("pauli_word", "Z" * len(wires)), self._angle(op.data[0]))]
        if kind is qml.GlobalPhase:
            return [rotation("", self._angle(op.data[0]).times(2.0))]
        if kind is qml.PhaseShift or kind in _PHASES:
            angle = Angle.constant(_PHASES[kind]) if kind in _PHASES else self._angle(op.data[0])
            return [Rotation((), angle.times(-2.0), (*controls, (wires[0], 1)))]
        return []

    def _decompose(self, op: Any) -> list[Any] | None:
        """Simpler operators that equal this one exactly; None if its matrix should be used."""
        if type(op) in _RULES:
            return _RULES[type(op)](op)
        if op.hyperparameters.get("seed", 0) is None:
            raise UntraceableError(f"{op.name} draws random numbers")
        if isinstance(op, qml.BasisState) and self.varies(op.data[0]):
            flips = self._flips(op)  # RX(π) is X times -i.
            return [
                each for angle, wire in flips for each in (qml.RX(angle, wire), qml.GlobalPhase(-angle / 2))
            ]
        if isinstance(op, qml.StatePrep):
            return [qml.MottonenStatePreparation(self._raw_amplitudes(op).completed(len(op.wires)), op.wires)]
        if isinstance(op, qml.ops.Exp):
            return self._commuting_exponential(op)
        if isinstance(op, qml.QubitUnitary):
            # Only a fixed one-wire matrix gains from becoming rotations: it then fuses with its neighbours.
            return (
                None
                if len(op.wires) > 1 or self.varies(op.data[0])
                else _euler_rotations(self._fixed_matrix(op), op.wires)
            )
        if not op.has_decomposition:
            return None
        try:
            return op.decomposition()
        except Exception:
            # Some decompositions look at values, or need JAX when they cannot; the matrix may not.
            if not op.has_matrix:
                raise
            self._recorder.refusal = None
            return None

    def _flips(self, op: Any) -> list[tuple[Tensor, Hashable]]:
        """Each wire of a basis state, after its angle: π where the bit is 1."""
        bits = self._recorder.apply(require_bits, op.data[0].to(self._table.dtype))
        return [(math.pi * bits[..., index], wire) for index, wire in enumerate(op.wires)]

    def _commuting_exponential(self, op: Any) -> list[Any] | None:
        sentence = None if any(map(self.varies, op.base.data)) else pauli_sentence(op.base)
        if not sentence or not (isinstance(op, qml.ops.Evolution) or not self.varies(op.coeff)):
            return None
        words, time = (
            list(sentence),
            op.data[0] if isinstance(op, qml.ops.Evolution) else 1j * complex(op.coeff),
        )
        if not all(a.commutes_with(b) for index, a in enumerate(words) for b in words[:index]):
            return None
        if np.imag([complex(each) for each in sentence.values()]).any() or (
            isinstance(time, complex) and time.imag
        ):
            return None
        time = time.real if isinstance(time, complex) else time
        angles = [2 * complex(sentence[word]).real * time for word in words]
        return [
            qml.PauliRot(angle, "".join(word.values()), list(word)) if word else qml.GlobalPhase(angle / 2)
            for word, angle in zip(words, angles, strict=True)
        ]

    def _channel(self, op: Any, wires: tuple[int, ...]) -> Channel:
        if any(map(self.varies, op.data)):
            kraus = torch.stack([torch.as_tensor(each).to(torch.complex128) for each in op.kraus_matrices()])
            if kraus.ndim != 3:
                raise UntraceableError(f"{op.name} is given a batch of parameters")
            return Channel(wires, self.complex_operand(kraus))
        entries = np.concatenate(
            [self._table.symbols(each)["offset"].ravel() for each in op.kraus_matrices()]
        )
        return Channel(wires, tuple(entries.tolist()))

    def _fixed_matrix(self, op: Any) -> np.ndarray:
        matrix = self._table.symbols(op.matrix())["offset"].reshape(2 ** len(op.wires), -1)
        if matrix.shape[0] != matrix.shape[1] or not np.allclose(
            matrix @ matrix.conj().T, np.eye(len(matrix)), atol=1e-5
        ):
            raise UntraceableError(f"{op.name} is not unitary")
        return matrix

    def _dense(self, op: Any, wires: list[int], controls: Controls, inverse: bool) -> Unitary:
        if not op.has_matrix or len(wires) + len(controls) > MAX_DENSE_WIRES:
            raise UntraceableError(
                f"the engine has no gate for {op.name} on {len(wires) + len(controls)} wire(s)"
            )
        varies, side = any(map(self.varies, op.data)), 1 << len(wires)
        matrix = op.matrix().reshape(side, side) if varies else torch.tensor(self._fixed_matrix(op))
        matrix = matrix.mH if inverse else matrix
        if controls:
            before = side * sum(bit << place for place, (_, bit) in enumerate(reversed(controls)))
            after = (side << len(controls)) - before - side
            rest = torch.tensor([1.0] * before + [0.0] * side + [1.0] * after, device=matrix.device).diag()
            matrix = torch.nn.functional.pad(matrix, (before, after, before, after)) + rest
        return Unitary((*(wire for wire, _ in controls), *wires), self.complex_operand(matrix), varies)

    def preparation(self, starts: list[Any]) -> Preparation:
        """The joint starting state of preparations on separate wires."""
        wires = tuple(self.number[label] for op in starts for label in op.wires)
        raws = [self._raw_amplitudes(op) for op in starts]
        if len(starts) == 1:
            return Preparation(wires, self.complex_operand(raws[0].values), raws[0].norm)
        norms = {raw.norm for raw in raws}
        factors = [raw.completed(len(op.wires), len(norms) > 1) for op, raw in zip(starts, raws, strict=True)]
        joined = reduce(lambda left, right: (left[:, None] * right).flatten(), factors)
        weakest: Any = next(norm for norm in ("keep", "check", "divide") if norm in norms)
        return Preparation(wires, self.complex_operand(joined), weakest)

    def _raw_amplitudes(self, op: Any) -> RawAmplitudes:
        values = op.data[0].toarray() if getattr(op, "is_sparse", False) else self.follow(op.data[0])
        if math.prod(values.shape[:-1]) != 1:
            raise UntraceableError(
                "a state preparation is given several states that are not rows of the batch"
            )
        if not self.varies(values):
            norm = np.linalg.norm(self._table.symbols(values)["offset"])
            return RawAmplitudes(values, "divide" if abs(norm - 1) < 1e-12 else "keep")
        padding, settings = op.hyperparameters.get("pad_with"), op.hyperparameters
        if padding:
            values = torch.nn.functional.pad(
                values, (0, (1 << len(op.wires)) - values.shape[-1]), value=padding
            )
        divide = padding is not None or settings.get("normalize")
        return RawAmplitudes(
            values, "divide" if divide else "check" if settings.get("validate_norm", True) else "keep"
        )


def pauli_sentence(op: Any, decomposed_wires: int = 0) -> Any:
    """A fixed operator as a `PauliSentence`, or None. Matrices on up to that many wires are decomposed."""
    # PennyLane does not update `pauli_rep` when an operator's numbers are edited.
    if not op.data and op.pauli_rep is not None:
        return op.pauli_rep
    if isinstance(op, qml.ops.SProd):
        base = pauli_sentence(op.base, decomposed_wires)
        return None if base is None else base * complex(op.scalar)
    if isinstance(op, qml.ops.Sum | qml.ops.Prod):
        parts = [pauli_sentence(part, decomposed_wires) for part in op.operands]
        if any(part is None for part in parts):
            return None
        if isinstance(op, qml.ops.Prod):
            return reduce(operator.matmul, parts)
        return reduce(operator.iadd, parts, qml.pauli.PauliSentence())
    if len(op.wires) > decomposed_wires:
        return None
    matrix = qml.math.toarray(qml.matrix(op))
    return qml.pauli_decompose(matrix, wire_order=op.wires, pauli=True, check_hermitian=False)


def _euler_rotations(matrix: np.ndarray, wires: Any) -> list[Any]:
    phase = np.angle(np.linalg.det(matrix)) / 2
    a, b = matrix[:, 0] * np.exp(-1j * phase)
    turns = -np.angle(a) - np.angle(b), 2 * np.arctan2(abs(b), abs(a)), np.angle(b) - np.angle(a)
    return [qml.Rot(*turns, wires), qml.GlobalPhase(-phase)]
