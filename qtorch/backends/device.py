"""What qtorch needs from anything that runs circuits."""

from collections.abc import Iterable, Sequence
from functools import reduce
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from qtorch.checks import NotFiniteError
from qtorch.circuit.program import Program
from qtorch.engine.memory import require_memory
from qtorch.torch_internals import in_forward_mode, inside_transform, is_transformed

EXACT_SIMULATORS: tuple[str, ...] = ("default.mixed", "default.qubit", "qtorch.qubit", "reference.qubit")
EXACT_SIMULATORS += ("lightning.qubit", "lightning.gpu", "lightning.kokkos")


class Batch(NamedTuple):
    """One circuit at many settings of its angles.

    The program has only `Rotation`, `Reflection` and `Channel` gates, no preparation, and no amplitudes among
    its measurements. Every angle is a constant or exactly ``angles[row, angle.element]``, in radians. Equal
    programs compare and hash equal, so a device can compile each one once.
    """

    program: Program
    angles: np.ndarray


class ShiftedBatch(Batch):
    """A batch for a gradient: all the rows of ``centres``, once for each shift of one angle.

    ``quarter_turns`` numbers the shifts that turn a rotation without controls by π/2. Each is followed by the
    opposite shift. A simulator can use that to share work, and any other device sees a plain `Batch`.
    """

    centres: np.ndarray
    quarter_turns: np.ndarray

    def opposite_rows(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows that are a quarter turn ahead of their centre, and those that are as far behind it."""
        rows = len(self.centres)
        ahead = (self.quarter_turns[:, None] * rows + np.arange(rows)).ravel()
        return ahead, ahead + rows


class Device(Protocol):
    """A source of measurement results. Gradients come from `qtorch.backends.shift`."""

    def run(self, batches: Sequence[Batch]) -> list[np.ndarray]:
        """Estimate each batch's ``(rows, program.columns)`` outputs. It is called once for each pass."""

    def describe(self) -> str:
        """Where and how circuits run, for `QuantumLayer.explain`."""


class Runner(Protocol):
    """A program as a differentiable torch function."""

    def __call__(self, operands: Sequence[Tensor], rows: int, shape: tuple[int, ...]) -> Tensor:
        """The ``rows * columns`` outputs in the given shape."""

    def explain(self, rows: int) -> list[str]:
        """A line on each choice made for this many rows."""


def add_parts(outputs: Iterable[Tensor]) -> Tensor:
    """The output of a program, from those of its independent parts."""
    return reduce(torch.add, outputs)


def joined_to(output: Tensor, tensors: Iterable[Tensor]) -> Tensor:
    """The output plus a zero that depends on each of the tensors, so that none lacks a gradient."""
    if not torch.is_grad_enabled():
        return output
    zeros = (each.flatten()[:0].sum().real.to(output) for each in tensors if each.requires_grad)
    return reduce(torch.add, zeros, output)


def require_plain_autograd(backend: str) -> None:
    """Refuse the transforms of ``torch.func``, and forward mode, which only the exact engine has."""
    if inside_transform() or in_forward_mode():
        raise ValueError(
            f"torch.func and forward-mode derivatives do not work on {backend}. "
            "Use torch.autograd, or backend=native without shots."
        )


def require_state(device: str, wires: int, rows: int = 1) -> None:
    """Refuse states that one of PennyLane's simulators could not hold in this process's memory."""
    if device in EXACT_SIMULATORS and device not in ("lightning.gpu", "qtorch.qubit"):
        entries = 1 << wires * (2 if device == "default.mixed" else 1)
        require_memory(16 * rows * entries, f"Running {wires} wires on {device}")


def require_shots(shots: int | None) -> None:
    """Refuse a number of shots that is not None or a positive whole number."""
    if shots is not None and (type(shots) is not int or shots < 1):
        raise ValueError(f"shots must be a positive whole number, or null for exact values, not {shots!r}.")


def require_finite(tensors: Iterable[Tensor]) -> None:
    """Refuse a circuit's inputs, weights or angles if they hold NaN or infinity."""
    if not all(map(is_finite, tensors)):
        raise NotFiniteError()


def is_finite(tensor: Tensor) -> bool:
    """True also under `torch.func`, where values cannot be read."""
    return is_transformed(tensor) or bool(tensor.isfinite().all())


def generator_at(place: Sequence[int], own_seed: int | None, run_seed: int) -> np.random.Generator:
    """A generator that depends only on ``place``, and on a backend's own seed or else the run's."""
    return np.random.default_rng([run_seed if own_seed is None else own_seed, *place])


def random_generator(seed: int | None) -> np.random.Generator:
    """A generator for shots. Without a seed it follows ``torch.manual_seed``."""
    return np.random.default_rng(int(torch.randint(1 << 62, ())) if seed is None else seed)
