"""Measuring a prepared state on a backend, as every ground-state solver does."""

import math
from collections.abc import Callable, Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np
import pennylane as qml
from pennylane.operation import Operator
from pydantic import Field
from torch import Tensor

from qtorch.arguments import Whole
from qtorch.backends import Backend
from qtorch.nn import QuantumLayer

Repeats = Annotated[Whole, Field(ge=2)]
"""How often a state is measured. The scatter gives the error, so once is too few"""


class Reading(NamedTuple):
    """A measured energy, and its standard error if it comes from shots."""

    energy: float
    error: float | None

    @classmethod
    def of(cls, estimates: np.ndarray) -> "Reading":
        """From independent `estimates` (repeats,). One alone has no error."""
        repeats = len(estimates)
        error = float(estimates.std(ddof=1)) / math.sqrt(repeats) if repeats > 1 else None
        return cls(float(estimates.mean()), error)


def means_layer(
    prepare: Callable[[Tensor], Any], observables: Sequence[Operator], backend: Backend | None = None
) -> QuantumLayer:
    """A layer from rows (R, A) of what `prepare` takes to the means (R, observables) in each state."""

    def means(inputs: Tensor) -> Any:
        prepare(inputs)
        return [qml.expval(observable) for observable in observables]

    return QuantumLayer(means, {}, backend=backend)


def repeats_on(backend: Backend, repeats: int) -> int:
    """How often to measure a final state: `repeats` times with shots, and otherwise once."""
    return repeats if backend.capabilities.shots else 1
