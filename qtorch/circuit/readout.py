"""Turn PennyLane measurements into output columns, and those columns back into PennyLane's results."""

import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import pennylane as qml
import torch
from pennylane import measurements as mp
from torch import Tensor

from qtorch.circuit.lowering import Lowering
from qtorch.circuit.program import ComplexOperand, Marginal, Term
from qtorch.circuit.symbols import UntraceableError

MAX_DECOMPOSED_WIRES = 4
"""A fixed observable on up to this many wires is measured as Pauli words; a wider one from the state."""
MAX_MATRIX_WIRES = 12
MAX_SQUARED_TERMS = 300

_FROM_STATE = (mp.DensityMatrixMP, mp.PurityMP, mp.VnEntropyMP, mp.MutualInfoMP)


class Readout(NamedTuple):
    """One measurement: its columns, its shape, and any ``finish(columns, operands)`` that they need."""

    column: int
    width: int
    shape: tuple[int, ...]
    finish: Callable[[Tensor, Sequence[Tensor]], Tensor] | None = None
    is_complex: bool = False

    def result(self, output: Tensor, operands: Sequence[Tensor]) -> Tensor:
        """``(rows, *shape)`` from a program's ``(rows, columns)`` output."""
        columns = output[:, self.column : self.column + self.width]
        return (self.finish(columns, operands) if self.finish else columns).reshape(len(output), *self.shape)


class Measurer:
    """Collects the terms and marginals of one trace."""

    def __init__(self, lowering: Lowering) -> None:
        self.terms: list[Term] = []
        self.marginals: list[Marginal] = []
        self.columns = 0
        self._lowering = lowering

    def readout(self, measurement: Any) -> Readout:
        """Add what one measurement needs."""
        kind, observable = type(measurement), measurement.obs
        if kind in (mp.ExpectationMP, mp.VarianceMP):
            if observable is None:
                observable = _diagonal_observable(measurement)
            return self._moments(observable, variance=kind is mp.VarianceMP)
        if kind is mp.ProbabilityMP and (observable is None or not observable.diagonalizing_gates()):
            return self._marginal(measurement.wires or self._lowering.number, amplitudes=False)
        if kind is mp.StateMP:
            return self._from_state(lambda state, _: state, (1 << len(self._lowering.number),))
        if kind in _FROM_STATE:
            order = qml.wires.Wires(list(self._lowering.number))
            shape = (1 << len(measurement.wires),) * 2 if kind is mp.DensityMatrixMP else ()
            return self._from_state(lambda state, _: measurement.process_state(state, order), shape)
        raise UntraceableError(f"the engine does not compute {kind.__name__}")

    def _marginal(self, wires: Any, amplitudes: bool) -> Readout:
        marginal = Marginal(self.columns, tuple(self._lowering.number[label] for label in wires), amplitudes)
        self.marginals.append(marginal)
        self.columns += marginal.width
        return Readout(marginal.column, marginal.width, (marginal.width,))

    def _from_state(
        self, finish: Callable[[Tensor, Sequence[Tensor]], Tensor], shape: tuple[int, ...]
    ) -> Readout:
        def from_columns(columns: Tensor, operands: Sequence[Tensor]) -> Tensor:
            return finish(torch.view_as_complex(columns.unflatten(1, (-1, 2)).contiguous()), operands)

        readout = self._marginal(self._lowering.number, amplitudes=True)
        return readout._replace(shape=shape, finish=from_columns, is_complex=bool(shape))

    def _expectations(self, sentences: list[Any], finish: Callable[..., Tensor] | None = None) -> Readout:
        first, number = self.columns, self._lowering.number
        for sentence in sentences:
            for word, coefficient in sentence.items():
                pairs = tuple((number[label], letter) for label, letter in word.items())
                if weight := complex(coefficient).real:
                    self.terms.append(Term(self.columns, weight, pairs))
            self.columns += 1
        return Readout(first, len(sentences), (), finish)

    def _moments(self, observable: Any, variance: bool) -> Readout:
        lowering, sentence = self._lowering, self._sentence(observable)
        if sentence is not None and not variance:
            return self._expectations([sentence])
        if sentence is not None and len(sentence) <= MAX_SQUARED_TERMS:
            return self._expectations([sentence, sentence @ sentence], lambda m, _: m[:, 1] - m[:, 0] ** 2)
        if not variance and (weighted := self._weighted_sentences(observable)):
            weights = [torch.as_tensor(weight).real.reshape(()) for weight, _ in weighted]
            operand = lowering.operand(torch.stack(weights))
            return self._expectations([sentence for _, sentence in weighted], partial(_weighted_sum, operand))
        if len(observable.wires) > MAX_MATRIX_WIRES:
            raise UntraceableError(
                f"{observable.name} on {len(observable.wires)} wires is too large a matrix"
            )
        matrix = lowering.complex_operand(qml.matrix(observable))
        wires = [lowering.number[label] for label in observable.wires]
        return self._from_state(partial(_dense_moment, matrix, wires, variance), ())

    def _sentence(self, observable: Any) -> Any:
        """A fixed observable as a `PauliSentence`; None if it varies or is too wide."""
        if any(map(self._lowering.varies, observable.data)):
            return None
        if observable.pauli_rep is not None:
            return observable.pauli_rep
        if isinstance(observable, qml.ops.SProd):
            base = self._sentence(observable.base)
            return None if base is None else base * complex(observable.scalar)
        if isinstance(observable, qml.ops.Sum | qml.ops.Prod):
            parts = [self._sentence(part) for part in observable.operands]
            combine = operator.add if isinstance(observable, qml.ops.Sum) else operator.matmul
            return None if any(part is None for part in parts) else reduce(combine, parts)
        if len(observable.wires) > MAX_DECOMPOSED_WIRES:
            return None
        matrix = qml.math.toarray(qml.matrix(observable))
        return qml.pauli_decompose(matrix, wire_order=observable.wires, pauli=True, check_hermitian=False)

    def _weighted_sentences(self, observable: Any) -> list[tuple[Any, Any]] | None:
        """An observable as fixed ones with weights that may vary."""
        if (sentence := self._sentence(observable)) is not None:
            return [(1.0, sentence)]
        if isinstance(observable, qml.ops.SProd):
            inner = self._weighted_sentences(observable.base)
            return inner and [(observable.scalar * weight, sentence) for weight, sentence in inner]
        if isinstance(observable, qml.ops.Sum):
            parts = [self._weighted_sentences(part) for part in observable.operands]
            return [pair for part in parts for pair in part or ()] if all(parts) else None
        return None


def _diagonal_observable(measurement: Any) -> Any:
    """The value of mid-circuit measurements, once they are deferred to the end."""
    if len(measurement.wires) > MAX_MATRIX_WIRES:
        raise UntraceableError("it combines too many mid-circuit measurements")
    values = qml.math.cast(measurement.eigvals(), float)
    return qml.Hermitian(qml.math.diag(values), measurement.wires)


def _weighted_sum(operand: int, columns: Tensor, operands: Sequence[Tensor]) -> Tensor:
    return (columns * operands[operand].reshape(-1, columns.shape[1])).sum(1)


def _dense_moment(
    matrix: ComplexOperand, wires: list[int], variance: bool, state: Tensor, operands: Sequence[Tensor]
) -> Tensor:
    side = 1 << len(wires)
    entries = operands[matrix.real] + (0j if matrix.imaginary is None else 1j * operands[matrix.imaginary])
    cube = state.reshape(len(state), *[2] * (state.shape[1].bit_length() - 1))
    vector = cube.movedim([1 + wire for wire in wires], list(range(1, len(wires) + 1))).reshape(
        len(state), side, -1
    )
    image = entries.reshape(-1, side, side) @ vector
    mean = (vector.conj() * image).real.sum((1, 2))
    return (image.conj() * image).real.sum((1, 2)) - mean**2 if variance else mean
