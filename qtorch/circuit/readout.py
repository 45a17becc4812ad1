"""Turn PennyLane measurements into output columns, and those columns back into PennyLane's results."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pennylane as qml
import torch
from pennylane import measurements as mp
from torch import Tensor

from qtorch.circuit import states
from qtorch.circuit.lowering import Lowering, pauli_sentence
from qtorch.circuit.program import ComplexOperand, Gate, Marginal, PauliMarginal, Term
from qtorch.circuit.symbols import UntraceableError

MAX_DECOMPOSED_WIRES = 4
"""A fixed observable on up to this many wires is measured as Pauli words; a wider one from the state."""
MAX_MATRIX_WIRES = 12
MAX_SQUARED_TERMS = 300
"""A variance is the mean of the squared observable, word by word, for up to this many terms."""
FEW_TERMS, CHAIN_WIRES, TERMS_PER_WIRE, MAX_MULTIPLIED_WIRES = 16, 13, 3, 24
"""The limits of `_is_long`."""

Finish = Callable[[Tensor, Sequence[Tensor]], Tensor]
"""Takes what was measured, with the rows first, and the program's operands."""
Multiplier = Callable[[int, Sequence[Term]], Callable[[Tensor], Tensor]]
"""Makes a function that multiplies the columns of a state, on so many wires, by a sum of terms."""


class Readout(NamedTuple):
    """One measurement: its columns, its shape, and any ``finish(columns, operands)`` that they need."""

    column: int
    width: int
    shape: tuple[int, ...]
    finish: Finish | None = None
    is_complex: bool = False

    @property
    def is_column(self) -> bool:
        """Whether its result is just its one column."""
        return self.finish is None and not self.shape

    def result(self, output: Tensor, operands: Sequence[Tensor]) -> Tensor:
        """``(rows, *shape)`` from a program's ``(rows, columns)`` output."""
        columns = output[:, self.column : self.column + self.width]
        return (self.finish(columns, operands) if self.finish else columns).reshape(-1, *self.shape)

    def then(self, step: Finish, shape: tuple[int, ...] = ()) -> "Readout":
        """This readout with one more step. Only a result with a shape is complex."""
        first = self.finish or (lambda columns, _: columns)
        return self._replace(
            shape=shape,
            finish=lambda columns, operands: step(first(columns, operands), operands),
            is_complex=bool(shape),
        )


class Measurer:
    """Lowers the measurements of one circuit to ``readouts``, and to the terms and marginals that they read.

    ``gates`` must run after the circuit's own. The state of a ``noisy`` circuit is a density matrix, and so
    is the result of ``qml.state()`` if it is ``mixed``. Imaginary coefficients are dropped, as in TorchLayer,
    and ``is_hermitian`` is then false. A backend that gives the state may have a ``multiplier``.
    """

    def __init__(
        self,
        lowering: Lowering,
        measurements: Sequence[Any],
        noisy: bool,
        mixed: bool,
        multiplier: Multiplier | None,
    ) -> None:
        self.terms: list[Term] = []
        self.marginals: list[Marginal] = []
        self.gates: list[Gate] = []
        self.columns = self.sparse_bytes = 0
        self.is_hermitian = True
        self._lowering, self._noisy, self._mixed = lowering, noisy, noisy or mixed
        self._multiplier = None if noisy else multiplier
        if len(measurements) == 1 and type(only := measurements[0]) is mp.ProbabilityMP and only.obs:
            self.gates = lowering.gates(only.diagonalizing_gates())
            measurements = [qml.probs(wires=only.wires)]
        self.readouts = tuple(map(self._readout, measurements))
        del self._lowering  # It holds every tensor of the trace.

    def _readout(self, measurement: Any) -> Readout:
        kind, observable = type(measurement), measurement.obs
        wires = measurement.wires or list(self._lowering.number)
        if kind in (mp.ExpectationMP, mp.VarianceMP):
            if observable is None:
                observable = _diagonal_observable(measurement)
            return self._moments(observable, variance=kind is mp.VarianceMP)
        if kind is mp.ProbabilityMP and (observable is None or not observable.diagonalizing_gates()):
            return self._marginal(wires)
        if kind is mp.StateMP and not self._mixed:
            return self._state()
        if kind in (mp.StateMP, mp.DensityMatrixMP):
            return self._density(wires)
        if kind is mp.PurityMP:
            return self._density(wires).then(lambda density, _: states.purity(density))
        if kind is mp.VnEntropyMP:
            return self._density(wires).then(lambda density, _: states.entropy(density, measurement.log_base))
        if kind is mp.MutualInfoMP:
            (first, second), base = measurement.raw_wires, measurement.log_base
            joint = self._density([*first, *second])
            return joint.then(lambda density, _: states.mutual_information(density, len(first), base))
        raise UntraceableError(f"the engine does not compute {measurement}")

    def _positions(self, wires: Any) -> tuple[int, ...]:
        return tuple(self._lowering.number[label] for label in wires)

    def _marginal(self, wires: Any, amplitudes: bool = False, kind: type[Marginal] = Marginal) -> Readout:
        marginal = kind(self.columns, self._positions(wires), amplitudes)
        self.marginals.append(marginal)
        self.columns += marginal.width
        return Readout(marginal.column, marginal.width, (marginal.width,))

    def _state(self) -> Readout:
        readout = self._marginal(self._lowering.number, amplitudes=True)
        return readout.then(_as_complex, (readout.width // 2,))

    def _density(self, wires: Any) -> Readout:
        shape, positions = (1 << len(wires),) * 2, self._positions(wires)
        if self._noisy:
            words = self._marginal(wires, kind=PauliMarginal)
            return words.then(lambda means, _: states.density_from_paulis(means), shape)
        return self._state().then(lambda state, _: states.reduced_density(state, positions), shape)

    def _terms(self, sentence: Any) -> list[Term]:
        """The terms that give a sentence's mean in the next column."""
        terms, number = [], self._lowering.number
        for word, coefficient in sentence.items():
            pairs = tuple((number[label], letter) for label, letter in word.items())
            self.is_hermitian &= abs(complex(coefficient).imag) < 1e-6
            if weight := complex(coefficient).real:
                terms.append(Term(self.columns, weight, pairs))
        return terms

    def _expectations(self, sentences: list[Any], finish: Finish | None = None) -> Readout:
        first = self.columns
        for sentence in sentences:
            self.terms += self._terms(sentence)
            self.columns += 1
        return Readout(first, len(sentences), (), finish)

    def _moments(self, observable: Any, variance: bool) -> Readout:
        sentence = self._sentence(observable)
        if sentence is not None and not variance:
            return self._expectations([sentence])
        wires = self._lowering.number
        if sentence is not None and self._multiplier and _is_long(sentence, len(wires)):
            multiply = self._multiplier(len(wires), self._terms(sentence))
            return self._marginal(wires, amplitudes=True).then(partial(_variance, multiply))
        if sentence is not None and len(sentence) <= MAX_SQUARED_TERMS:
            return self._expectations([sentence, sentence @ sentence], lambda m, _: m[:, 1] - m[:, 0] ** 2)
        if not variance and (weighted := self._weighted_sentences(observable)):
            weights = [torch.as_tensor(weight).real.reshape(()) for weight, _ in weighted]
            operand = self._lowering.operand(torch.stack(weights))
            return self._expectations([sentence for _, sentence in weighted], partial(_weighted_sum, operand))
        if isinstance(observable, qml.ops.qubit.BasisStateProjector) and not self._varies(observable):
            outcome = int("".join(str(int(bit)) for bit in observable.data[0]), 2)
            return self._marginal(observable.wires).then(partial(_projector_moment, outcome, variance))
        return self._matrix_moment(observable, variance)

    def _matrix_moment(self, observable: Any, variance: bool) -> Readout:
        wires = observable.wires
        multiply: Finish
        if isinstance(observable, qml.SparseHamiltonian):
            sparse = observable.sparse_matrix(wires).tocoo()
            places = torch.tensor(np.stack([sparse.row, sparse.col]), dtype=torch.long)
            self.sparse_bytes += 2 * (places.nbytes + sparse.data.nbytes)
            multiply = partial(_sparse_product, places, torch.tensor(sparse.data))
        elif len(wires) > MAX_MATRIX_WIRES:
            raise UntraceableError(f"{observable.name} on {len(wires)} wires is too large a matrix")
        else:
            multiply = partial(_dense_product, self._lowering.complex_operand(qml.matrix(observable)))
        if self._noisy:
            return self._density(wires).then(partial(_mixed_moment, multiply, variance))
        return self._state().then(partial(_pure_moment, multiply, self._positions(wires), variance))

    def _varies(self, observable: Any) -> bool:
        return any(map(self._lowering.varies, observable.data))

    def _sentence(self, observable: Any) -> Any:
        """A fixed observable as a `PauliSentence`; None if it varies or is too wide."""
        return None if self._varies(observable) else pauli_sentence(observable, MAX_DECOMPOSED_WIRES)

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


def _is_long(sentence: Any, wires: int) -> bool:
    """Whether a Hermitian sum's variance comes cheaper from the state than from the words of its square.

    Their number is quadratic in the terms. But words need no state vector, which pays on a wide chain.
    """
    if any(abs(complex(coefficient).imag) > 1e-12 for coefficient in sentence.values()):
        return False
    if wires > MAX_MULTIPLIED_WIRES:
        return len(sentence) > MAX_SQUARED_TERMS
    return len(sentence) > (FEW_TERMS if wires < CHAIN_WIRES else TERMS_PER_WIRE * wires)


def _variance(multiply: Callable[[Tensor], Tensor], state: Tensor, operands: Sequence[Tensor]) -> Tensor:
    image = multiply(state)
    return (image * image).sum(1) - (state * image).sum(1) ** 2


def _as_complex(columns: Tensor, operands: Sequence[Tensor]) -> Tensor:
    return torch.complex(columns[:, ::2], columns[:, 1::2])


def _weighted_sum(operand: int, columns: Tensor, operands: Sequence[Tensor]) -> Tensor:
    return (columns * operands[operand].reshape(-1, columns.shape[1])).sum(1)


def _projector_moment(outcome: int, variance: bool, chances: Tensor, operands: Sequence[Tensor]) -> Tensor:
    chance = chances[:, outcome]
    return chance * (1 - chance) if variance else chance


def _dense_product(matrix: ComplexOperand, block: Tensor, operands: Sequence[Tensor]) -> Tensor:
    """The matrix times each ``(side, any)`` block of a batch."""
    entries = operands[matrix.real] + (0j if matrix.imaginary is None else 1j * operands[matrix.imaginary])
    return entries.reshape(-1, block.shape[1], block.shape[1]) @ block


def _sparse_product(places: Tensor, values: Tensor, block: Tensor, operands: Sequence[Tensor]) -> Tensor:
    """As `_dense_product`, for ``values`` at ``places`` (2, entries). Sparse tensors cannot be vmapped."""
    rows, columns = places.to(block.device)
    products = values.to(block)[:, None] * block.index_select(1, columns)
    return torch.zeros_like(block).index_add(1, rows, products)


def _pure_moment(
    multiply: Finish, wires: Sequence[int], variance: bool, state: Tensor, operands: Sequence[Tensor]
) -> Tensor:
    block = states.wires_first(state, wires)
    image = multiply(block, operands)
    mean = (block.conj() * image).real.sum((1, 2))
    return (image.conj() * image).real.sum((1, 2)) - mean**2 if variance else mean


def _mixed_moment(multiply: Finish, variance: bool, density: Tensor, operands: Sequence[Tensor]) -> Tensor:
    image = multiply(density, operands)
    mean = torch.einsum("rii->r", image).real
    return torch.einsum("rii->r", multiply(image, operands)).real - mean**2 if variance else mean
