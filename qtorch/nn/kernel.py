"""Support vector machines on the fidelity kernel of a quantum embedding."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pennylane as qml
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.svm import SVC
from torch import Tensor, nn
from torch.nn.functional import pad

from qtorch.arguments import Count, Number, Positive, Wires, checked
from qtorch.backends import resolve
from qtorch.checks import require_listable
from qtorch.nn.embedding import Embedding, EntanglingEmbedding
from qtorch.nn.layer import QuantumLayer
from qtorch.nn.preprocessing import Preprocessing, Reduction, Scaling
from qtorch.nn.vqc import choose_wires

WeightedBatch = tuple[Tensor, Tensor, Tensor]
"""Inputs (batch, ...), class indices (batch,) and event weights (batch,)"""

_MAX_OVERLAP_CIRCUITS = 4_000_000
_KERNEL_ROWS = 1024  # Complex overlaps take four times the memory of the kernel, so they come in blocks.


def fidelity_kernel(first: Tensor, second: Tensor) -> Tensor:
    """|⟨a|b⟩|², (N, M), for the state vectors `first` (N, 2ⁿ) and `second` (M, 2ⁿ)."""
    overlaps = (rows.conj() @ second.T for rows in first.split(_KERNEL_ROWS))
    return torch.cat([each.real.square() + each.imag.square() for each in overlaps])


def weighted_fidelities(first: Tensor, second: Tensor, weights: Tensor) -> Tensor:
    """`fidelity_kernel(first, second) @ weights`, (N, K), for `weights` (M, K).

    Each column is the expectation of one observable, Σ w |b⟩⟨b|, which is cheaper if it has few entries.
    """
    if torch.compiler.is_exporting():  # In real numbers, and for any number of rows.
        own, (real, imaginary) = torch.view_as_real(first).flatten(1), torch.view_as_real(second).unbind(2)
        probes = (torch.stack(pair, 2).flatten(1) for pair in ((real, imaginary), (-imaginary, real)))
        fidelities = torch.add(*((own.double() @ each.double().T).square() for each in probes))
        return (fidelities @ weights.double()).to(weights.dtype)
    if first.shape[1] * weights.shape[1] >= min(len(first), len(second)):
        return torch.cat([fidelity_kernel(rows, second) @ weights for rows in first.split(_KERNEL_ROWS)])
    # In double precision, since the weights nearly cancel.
    states, support = first.to(torch.complex128), second.to(torch.complex128)
    observables = ((support.T * column) @ support.conj() for column in weights.T)
    return torch.stack([((states.conj() @ each) * states).sum(1).real for each in observables], 1).to(weights)


class KernelMachine(nn.Module):
    """A weighted sum of the fidelities between an input's state and those of some stored inputs.

    Each input is simulated once, so an N × M kernel costs N + M simulations. A backend with shots or noise
    has no state vectors, and runs an overlap circuit for each pair instead. A subclass supplies `encode`, and
    fits the `support` and its `coefficients` (support, sums).
    """

    support: Tensor

    def __init__(self, gates: Embedding, wires: int, max_rows: int, backend: Any) -> None:
        super().__init__()
        require_listable(wires, "The kernel")
        self.embedding, self.wires, self.max_rows = gates, wires, max_rows
        register = range(wires)

        def circuit(inputs: Tensor) -> Any:
            gates(inputs, register)
            return qml.state()

        def overlap(inputs: Tensor) -> Any:
            first, second = inputs.chunk(2, -1)
            gates(first, register)
            qml.adjoint(gates)(second, register)
            return qml.probs(register)

        self._by_states = resolve(backend).capabilities.state
        self.circuit = QuantumLayer(circuit if self._by_states else overlap, {}, backend=backend)
        self.register_buffer("support", torch.empty(0))  # Encoded inputs, which any backend can use.
        self._support_points: Tensor | None = None
        self.coefficients, self.intercepts = (nn.Parameter(torch.empty(0), False) for _ in range(2))
        self.register_load_state_dict_pre_hook(_make_room)

    def encode(self, inputs: Tensor) -> Tensor:
        """The embedding's inputs (batch, width)."""
        raise NotImplementedError

    def points(self, encoded: Tensor) -> Tensor:
        """What `kernel` compares: state vectors (batch, 2ⁿ) if the backend has them, or else `encoded`."""
        return self.circuit(encoded) if self._by_states else encoded

    def kernel(self, first: Tensor, second: Tensor) -> Tensor:
        """The fidelities (N, M) between two sets of `points`."""
        if self._by_states:
            return fidelity_kernel(first, second.to(first))
        if (count := len(first) * len(second)) > _MAX_OVERLAP_CIRCUITS:
            raise ValueError(
                f"On this backend the kernel takes a circuit for each of {count:,} pairs, and the limit is "
                f"{_MAX_OVERLAP_CIRCUITS:,}. Use fewer examples, such as data.train_size=200."
            )
        blocks = first.split(max(1, 2**24 // (len(second) << self.wires)))
        pairs = (torch.cat(torch.broadcast_tensors(rows[:, None], second.to(first)), -1) for rows in blocks)
        return torch.cat([self.circuit(each)[..., 0] for each in pairs])

    def sums(self, inputs: Tensor) -> Tensor:
        """The fidelities with the `support` times the `coefficients`, (batch, sums)."""
        if self._support_points is None:
            self._support_points = self.points(self.support)
        return self._margins(inputs, self._support_points)(self.coefficients)

    def _gram(self, points: Tensor) -> np.ndarray:
        kernel = self.kernel(points, points).cpu().double().numpy()
        return kernel if self._by_states else (kernel + kernel.T) / 2  # Each pair was measured twice.

    def _keep(
        self, encoded: Tensor, points: Tensor, coefficients: np.ndarray, intercepts: np.ndarray
    ) -> None:
        """Store the inputs that have a coefficient."""
        used = coefficients.any(axis=1)
        self.support, self._support_points = encoded[torch.from_numpy(used)], points[torch.from_numpy(used)]
        self.coefficients.data = self.support.new_tensor(coefficients[used])
        self.intercepts.data = self.support.new_tensor(intercepts)

    def _margins(self, inputs: Tensor, support: Tensor) -> Callable[[Tensor], Tensor]:
        """The kernel between `inputs` and the `support` points, as a function that multiplies by it."""
        points = self.points(self.encode(inputs))
        if self._by_states:
            return partial(weighted_fidelities, points, support.to(points))
        return self.kernel(points, support).matmul


class QSVM(KernelMachine):
    """Maps (batch, *input_shape) to logits (batch, classes), once `solve` has fitted it.

    Each input is simulated once, unless the backend has shots or noise and so needs a circuit for each pair.
    Of the `penalties` (the SVM's C), the best on validation data is used.
    The kernel grows with the square of the training set, so a `Classifier` gives it at most `max_rows`.
    The other arguments are those of `VQC`.
    """

    @checked
    def __init__(
        self,
        input_shape: Sequence[int],
        classes: int,
        wires: Wires | None = None,
        embedding: Embedding | None = None,
        input_scale: Number = 0.5,
        penalties: Sequence[Positive] = (0.1, 1.0, 10.0),
        max_rows: Count = 8000,
        scaling: Scaling = "auto",
        reduction: Reduction = "pca",
        backend: Any = None,
    ) -> None:
        if not penalties:
            raise ValueError("penalties must list at least one value of the SVM's C.")
        gates = embedding or EntanglingEmbedding()
        super().__init__(gates, choose_wires(wires, gates, input_shape), max_rows, backend)
        self.classes, self.input_scale, self.penalties = classes, input_scale, penalties
        self.preprocess = Preprocessing(input_shape, scaling, gates.capacity(self.wires), reduction)

    def encode(self, inputs: Tensor) -> Tensor:
        """The embedding's inputs (batch, width)."""
        return self.embedding.encode(self.preprocess(inputs).flatten(1) * self.input_scale, self.wires)

    def forward(self, inputs: Tensor) -> Tensor:
        """(batch, *input_shape) to logits (batch, classes)."""
        return self._logits(self.sums(inputs))

    @torch.no_grad()
    def solve(self, training: WeightedBatch, validation: WeightedBatch) -> Tensor:
        """Fit the machine, calibrate its probabilities on `validation`, and return the logits there."""
        points = self.points(encoded := self.encode(training[0]))
        kernel, margins = self._gram(points), self._margins(validation[0], points)

        def held_out(coefficients: np.ndarray) -> np.ndarray:
            return margins(encoded.new_tensor(coefficients)).cpu().double().numpy()

        solutions = (
            _calibrate(*_machines(kernel, training, self.classes, penalty), held_out, validation)
            for penalty in self.penalties
        )
        best = min(solutions, key=lambda solution: solution.loss)
        self._keep(encoded, points, best.coefficients, best.intercepts)
        return self._logits(margins(encoded.new_tensor(best.coefficients)))

    def _logits(self, margins: Tensor) -> Tensor:
        logits = margins + self.intercepts
        return pad(logits, (1, 0)) if self.classes == 2 else logits  # One machine gives the log odds.


class _Solution(NamedTuple):
    loss: float
    coefficients: np.ndarray
    intercepts: np.ndarray


def _machines(
    kernel: np.ndarray, training: WeightedBatch, classes: int, penalty: float
) -> tuple[np.ndarray, np.ndarray]:
    """Coefficients (N, machines) and intercepts of each class against the rest. Two classes need one."""
    labels, weights = (part.cpu().numpy() for part in training[1:])
    targets = range(classes) if classes > 2 else [1]
    coefficients, intercepts = np.zeros((len(kernel), len(targets))), np.zeros(len(targets))
    for column, target in enumerate(targets):
        machine = SVC(C=penalty, kernel="precomputed").fit(kernel, labels == target, sample_weight=weights)
        coefficients[machine.support_, column] = machine.dual_coef_[0]
        intercepts[column] = machine.intercept_[0]
    return coefficients, intercepts


def _calibrate(
    coefficients: np.ndarray, intercepts: np.ndarray, times_kernel: Callable, validation: WeightedBatch
) -> _Solution:
    """Turn margins into logits by logistic regression (Platt scaling), folded into the coefficients."""
    labels, weights = (part.cpu().numpy() for part in validation[1:])
    margins = times_kernel(coefficients) + intercepts
    scaling = LogisticRegression(C=10, max_iter=1000).fit(margins, labels, sample_weight=weights)
    slopes, offsets = scaling.coef_.T, scaling.intercept_
    loss = log_loss(labels, scaling.predict_proba(margins), sample_weight=weights)
    return _Solution(loss, coefficients @ slopes, intercepts @ slopes + offsets)


def _make_room(module: KernelMachine, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    """The number of support vectors is known only from the saved state."""
    module._support_points = None
    for name in ("support", "coefficients", "intercepts"):
        if prefix + name in state:
            getattr(module, name).data = module.support.new_empty(state[prefix + name].shape)
