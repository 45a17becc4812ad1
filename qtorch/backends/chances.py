"""The exact probabilities that the native engine draws its shots from."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from qtorch.backends.device import Batch, ShiftedBatch
from qtorch.circuit.program import Marginal, Program

NUMBERS_AT_ONCE = 1 << 20
"""Rows times columns that are held in memory together."""
SINGLE_PRECISION_SHOTS = 10**6
"""Up to this many shots, their noise is hundreds of times the rounding error of float32."""
MIRRORED_WIRES, MIRRORED_GATES_PER_WIRE = 14, 10
"""Mirroring writes out whole states, which pays only for a circuit that is narrow and deep."""

Simulate = Callable[[Program, Tensor], Tensor]
"""Gives a program's exact ``(rows, columns)`` outputs, in the precision of its ``(rows, angles)``."""


def outcome_chances(
    program: Program, batch: Batch, shots: int, simulate: Simulate
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Some row numbers of the batch and their ``(rows, outcomes)`` probabilities, until all rows have come.

    ``program`` has one marginal, and reads the batch's angles.
    """
    # A density matrix would keep float32's error in a probability of zero, where a state squares it.
    dtype = torch.float32 if shots <= SINGLE_PRECISION_SHOTS and not program.is_noisy else torch.float64
    remaining = np.arange(len(batch.angles))
    if isinstance(batch, ShiftedBatch) and _gains_from_mirroring(program, batch):
        ahead, behind = batch.opposite_rows()
        yield from _mirrored(program, batch, dtype, simulate)
        remaining = np.delete(remaining, np.concatenate([ahead, behind]))
    for rows in _chunks(remaining, program.columns):
        yield rows, simulate(program, _reduced(batch.angles[rows], dtype)).numpy()


def _gains_from_mirroring(program: Program, batch: ShiftedBatch) -> bool:
    return (
        not program.is_noisy
        and program.wires <= MIRRORED_WIRES
        and len(program.gates) >= MIRRORED_GATES_PER_WIRE * program.wires
        and len(batch.centres) << program.wires <= 16 * NUMBERS_AT_ONCE
    )


def _mirrored(
    program: Program, batch: ShiftedBatch, dtype: torch.dtype, simulate: Simulate
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Simulate one of each two opposite shifts, since ``ψ(θ + π/2) + ψ(θ - π/2) = √2 ψ(θ)``."""
    of_states = _with_amplitudes(program)
    centres = math.sqrt(2) * simulate(of_states, _reduced(batch.centres, dtype))
    for ahead in _chunks(batch.opposite_rows()[0], of_states.columns):
        states = simulate(of_states, _reduced(batch.angles[ahead], dtype))
        mirrors = centres.index_select(0, torch.from_numpy(ahead % len(centres))).sub_(states)
        for rows, each in ((ahead, states), (ahead + len(centres), mirrors)):
            squares = each.square_().view(len(rows), program.columns, -1, 2)
            yield rows, (squares[..., 0] + squares[..., 1]).sum(2).numpy()


@lru_cache(maxsize=256)
def _with_amplitudes(program: Program) -> Program:
    """The program with its whole state as the output, and the wires that it read as the leading bits."""
    read = program.marginals[0].wires
    state = Marginal(0, (*read, *(wire for wire in range(program.wires) if wire not in read)), True)
    return replace(program, marginals=(state,), columns=state.width)


def _reduced(angles: np.ndarray, dtype: torch.dtype) -> Tensor:
    """The angles less whole periods, so that a large one loses nothing in float32."""
    return torch.from_numpy(angles - 4 * np.pi * np.rint(angles / (4 * np.pi))).to(dtype)


def _chunks(rows: np.ndarray, columns: int) -> Iterator[np.ndarray]:
    step = max(1, NUMBERS_AT_ONCE // columns)
    return (rows[start : start + step] for start in range(0, len(rows), step))
