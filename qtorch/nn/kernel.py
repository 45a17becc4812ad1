"""A support vector machine on the fidelity kernel of a quantum embedding."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pennylane as qml
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.svm import SVC
from torch import Tensor, nn
from torch.nn.functional import pad

from qtorch.checks import require_listable, require_positive
from qtorch.nn.embedding import Embedding, EntanglingEmbedding
from qtorch.nn.layer import QuantumLayer
from qtorch.nn.preprocessing import Preprocessing
from qtorch.nn.vqc import choose_wires

Batch = tuple[Tensor, Tensor, Tensor]
"""Inputs (batch, ...), class indices (batch,) and event weights (batch,)"""

_KERNEL_ROWS = 1024  # Complex overlaps take four times the memory of the kernel, so they come in blocks.


def fidelity_kernel(first: Tensor, second: Tensor) -> Tensor:
    """|⟨a|b⟩|², (N, M), for the state vectors `first` (N, 2ⁿ) and `second` (M, 2ⁿ)."""
    overlaps = (rows.conj() @ second.T for rows in first.split(_KERNEL_ROWS))
    return torch.cat([each.real.square() + each.imag.square() for each in overlaps])


class QSVM(nn.Module):
    """Maps (batch, *input_shape) to logits (batch, classes), once `solve` has fitted it.

    Each input is simulated once, so an N × M kernel costs N + M simulations. The backend must therefore
    return state vectors. Of the `penalties` (the SVM's C), the best on validation data is used.
    The kernel grows with the square of the training set, so a `Classifier` gives it at most `max_rows`.
    The other arguments are those of `VQC`.
    """

    support: Tensor

    def __init__(
        self,
        input_shape: Sequence[int],
        classes: int,
        wires: int | None = None,
        embedding: Embedding | None = None,
        input_scale: float = 0.5,
        penalties: Sequence[float] = (0.1, 1.0, 10.0),
        max_rows: int = 8000,
        scaling: str = "auto",
        reduction: str = "pca",
        backend: Any = None,
    ) -> None:
        super().__init__()
        if not penalties:
            raise ValueError("penalties must list at least one value of the SVM's C.")
        self.embedding = gates = embedding or EntanglingEmbedding()
        self.wires = choose_wires(wires, gates, input_shape)
        require_positive(max_rows=max_rows)
        require_listable(self.wires, "The kernel")
        self.max_rows = max_rows
        self.classes, self.input_scale, self.penalties = classes, input_scale, penalties
        self.preprocess = Preprocessing(input_shape, scaling, gates.capacity(self.wires), reduction)
        register = range(self.wires)

        def circuit(inputs: Tensor) -> Any:
            gates(inputs, register)
            return qml.state()

        self.circuit = QuantumLayer(circuit, {}, backend=backend)
        self.register_buffer("support", torch.empty(0))  # States, with real and imaginary parts last.
        self.coefficients, self.intercepts = (nn.Parameter(torch.empty(0), False) for _ in range(2))
        self.register_load_state_dict_pre_hook(_make_room)

    def states(self, inputs: Tensor) -> Tensor:
        """The state vectors (batch, 2ⁿ) of `inputs`."""
        features = self.preprocess(inputs).flatten(1) * self.input_scale
        return self.circuit(self.embedding.encode(features, self.wires))

    def forward(self, inputs: Tensor) -> Tensor:
        """(batch, *input_shape) to logits (batch, classes)."""
        return self._logits(fidelity_kernel(self.states(inputs), torch.view_as_complex(self.support)))

    @torch.no_grad()
    def solve(self, training: Batch, validation: Batch) -> Tensor:
        """Fit the machine, calibrate its probabilities on `validation`, and return the logits there."""
        states = self.states(training[0])
        kernel = fidelity_kernel(states, states).cpu().double().numpy()
        held_out = fidelity_kernel(self.states(validation[0]), states).cpu().double().numpy()
        solutions = (
            _calibrate(*_machines(kernel, training, self.classes, penalty), held_out, validation)
            for penalty in self.penalties
        )
        best = min(solutions, key=lambda solution: solution.loss)
        used = best.coefficients.any(axis=1)
        self.support = torch.view_as_real(states[torch.from_numpy(used)]).clone()
        self.coefficients.data = self.support.new_tensor(best.coefficients[used])
        self.intercepts.data = self.support.new_tensor(best.intercepts)
        return self._logits(self.support.new_tensor(held_out[:, used]))

    def _logits(self, kernel: Tensor) -> Tensor:
        logits = kernel @ self.coefficients + self.intercepts
        return pad(logits, (1, 0)) if self.classes == 2 else logits  # One machine gives the log odds.


class _Solution(NamedTuple):
    loss: float
    coefficients: np.ndarray
    intercepts: np.ndarray


def _machines(
    kernel: np.ndarray, training: Batch, classes: int, penalty: float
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
    coefficients: np.ndarray, intercepts: np.ndarray, kernel: np.ndarray, validation: Batch
) -> _Solution:
    """Turn margins into logits by logistic regression (Platt scaling), folded into the coefficients."""
    labels, weights = (part.cpu().numpy() for part in validation[1:])
    margins = kernel @ coefficients + intercepts
    scaling = LogisticRegression(C=10, max_iter=1000).fit(margins, labels, sample_weight=weights)
    slopes, offsets = scaling.coef_.T, scaling.intercept_
    loss = log_loss(labels, scaling.predict_proba(margins), sample_weight=weights)
    return _Solution(loss, coefficients @ slopes, intercepts @ slopes + offsets)


def _make_room(module: QSVM, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    """The number of support vectors is known only from the saved state."""
    for name in ("support", "coefficients", "intercepts"):
        if prefix + name in state:
            getattr(module, name).data = module.support.new_empty(state[prefix + name].shape)
