"""A finished circuit."""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from qtorch.models.adapt.simulator import Simulator
from qtorch.physics.shell import ShellModel
from qtorch.physics.shell.basis import from_words, to_words
from qtorch.physics.shell.excitations import cnot_count, prepare


class Ansatz(nn.Module):
    """A determinant, whose bit p is qubit p, and then layers: `excitations` (L, 4) with `angles` (L,)."""

    determinant: Tensor
    """A scalar or, if it fills a qubit past the first 63, its two words (2,)"""
    excitations: Tensor

    def __init__(self, determinant: Any, excitations: Any, angles: Any) -> None:
        super().__init__()
        self.angles = nn.Parameter(torch.as_tensor(angles, dtype=torch.float64).clone())
        if isinstance(determinant, int):
            low, high = to_words(determinant)
            determinant = [low, high] if high else low
        self.register_buffer("determinant", torch.as_tensor(determinant))
        rows = torch.as_tensor(excitations, dtype=torch.int64)
        self.register_buffer("excitations", rows.reshape(len(self.angles), 4))

    @property
    def start(self) -> int:
        """The determinant as an integer."""
        return from_words(*self.determinant.reshape(-1).tolist())

    @property
    def cnots(self) -> int:
        """Of the layers as Pauli rotations, with no cancellations."""
        return sum(map(cnot_count, self.excitations.tolist()))

    @property
    def circuit(self) -> partial[None]:
        """A quantum function that queues the gates, given angles (L,) in radians."""
        return partial(prepare, self.start, self.excitations.tolist())

    def amplitudes(self, system: ShellModel) -> np.ndarray:
        """The state (D,) on `system.space.basis`."""
        simulator = Simulator(system, self.start)
        for excitation in self.excitations.tolist():
            simulator.append(excitation)
        return simulator.state(self.angles.detach().double().numpy())
