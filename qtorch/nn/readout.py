"""How a circuit is measured, and how the results become class logits."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import pennylane as qml
from torch import Tensor, nn

from qtorch.arguments import Wires, checked
from qtorch.checks import require_listable


class Readout(ABC):
    """A measurement and the module that interprets it."""

    @abstractmethod
    def measure(self, wires: Sequence[int], classes: int) -> Any:
        """The PennyLane measurement, or a list of them, on some of `wires`."""

    @abstractmethod
    def head(self, wires: Sequence[int], classes: int) -> nn.Module:
        """A module from the results (batch, results) to logits (batch, classes)."""


class ExpectationReadout(Readout):
    """⟨Z⟩ of each wire. Each class weights them, which amounts to one trainable observable per class."""

    def measure(self, wires: Sequence[int], classes: int) -> Any:
        return [qml.expval(qml.Z(wire)) for wire in wires]

    def head(self, wires: Sequence[int], classes: int) -> nn.Module:
        return _ScaledLinear(len(wires), classes, gain=4.0)


class ProbabilityReadout(Readout):
    """The probability of each outcome on the first `wires` wires, or on all. Each class weights them."""

    @checked
    def __init__(self, wires: Wires | None = None) -> None:
        self.wires = wires

    def measure(self, wires: Sequence[int], classes: int) -> Any:
        return qml.probs(wires[: self.wires])

    def head(self, wires: Sequence[int], classes: int) -> nn.Module:
        require_listable(len(wires[: self.wires]), "The probability readout")
        outcomes = 2 ** len(wires[: self.wires])
        return _ScaledLinear(outcomes, classes, gain=outcomes)


class DirectReadout(Readout):
    """Outcome k on the first wires means class k, with no weights. For two classes, P(1) = (1 − ⟨Z₀⟩)/2."""

    def measure(self, wires: Sequence[int], classes: int) -> Any:
        return qml.probs(wires[: wires_for(classes)])

    def head(self, wires: Sequence[int], classes: int) -> nn.Module:
        if len(wires) < wires_for(classes):
            raise ValueError(
                f"Reading {classes} classes directly takes {wires_for(classes)} wires, "
                f"but the circuit offers {len(wires)}."
            )
        return _LogOutcomes(classes)


def wires_for(outcomes: int) -> int:
    """The fewest wires that have this many basis states."""
    return max(1, (outcomes - 1).bit_length())


class _ScaledLinear(nn.Linear):
    """`gain` brings small results to order 1, so that one learning rate suits angles and weights alike."""

    def __init__(self, results: int, classes: int, gain: float) -> None:
        super().__init__(results, classes)
        self.gain = gain
        nn.init.zeros_(self.bias)
        self.weight.data /= gain

    def forward(self, results: Tensor) -> Tensor:
        return super().forward(results * self.gain)


class _LogOutcomes(nn.Module):
    _FLOOR = 1e-6  # With shots, an outcome may never be seen.

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.classes = classes

    def forward(self, probabilities: Tensor) -> Tensor:
        return (probabilities[:, : self.classes].clamp(min=0) + self._FLOOR).log()
