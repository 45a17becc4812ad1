"""Quantities that are computed from a batch of states, in torch. Wires are positions, counted from 0."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

PAULIS = [[[1, 0], [0, 1]], [[1, 0], [0, -1]], [[0, 1], [1, 0]], [[0, -1j], [1j, 0]]]
"""I, Z, X and Y: the order of a wire's letters in a `PauliMarginal`."""


def wires_first(state: Tensor, wires: Sequence[int]) -> Tensor:
    """State vectors ``(rows, 2 ** n)`` as ``(rows, 2 ** len(wires), the rest)``."""
    width = state.shape[1].bit_length() - 1
    cube = state.reshape(state.shape[0], *[2] * width)
    moved = cube.movedim([1 + wire for wire in wires], list(range(1, len(wires) + 1)))
    return moved.reshape(state.shape[0], 1 << len(wires), 1 << width - len(wires))


def reduced_density(state: Tensor, wires: Sequence[int]) -> Tensor:
    """The density matrices ``(rows, 2 ** k, 2 ** k)`` of k wires of state vectors ``(rows, 2 ** n)``."""
    block = wires_first(state, wires)
    return block @ block.mH


def density_from_paulis(expectations: Tensor) -> Tensor:
    """Density matrices ``(rows, 2 ** k, 2 ** k)`` from the means ``(rows, 4 ** k)`` of all Pauli words."""
    density = expectations.to(expectations.dtype.to_complex())[:, :, None, None]
    halves = density.new_tensor(PAULIS) / 2
    while density.shape[1] > 1:
        grown = torch.einsum("rpwab,pij->rwaibj", density.unflatten(1, (4, -1)), halves)
        density = grown.flatten(4, 5).flatten(2, 3)
    return density[:, 0]


def purity(density: Tensor) -> Tensor:
    """``tr(ρ²)``, of shape ``(rows,)``."""
    return (density.conj() * density).real.sum((1, 2))


def entropy(density: Tensor, base: float | None) -> Tensor:
    """The von Neumann entropy ``(rows,)``, in nats unless the logarithm has another ``base``."""
    eigenvalues = torch.linalg.eigvalsh(density)
    positive = torch.where(eigenvalues > 0, eigenvalues, 1.0)
    return -(positive * positive.log()).sum(1) / (math.log(base) if base else 1.0)


def mutual_information(density: Tensor, first_wires: int, base: float | None) -> Tensor:
    """Between the first wires of density matrices and the rest, of shape ``(rows,)``."""
    blocks = density.unflatten(2, (1 << first_wires, -1)).unflatten(1, (1 << first_wires, -1))
    first, second = torch.einsum("raibi->rab", blocks), torch.einsum("raiaj->rij", blocks)
    return entropy(first, base) + entropy(second, base) - entropy(density, base)
