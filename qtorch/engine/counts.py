"""Draw the counts of shots from exact probabilities.

Each shot is one uniform number, looked up in the cumulative probabilities. Each row has its own stream of
such numbers, so the counts do not depend on the number of workers.
"""

import inspect
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numba import types

from qtorch.engine import kernels
from qtorch.engine.job import MIN_CYCLES_PER_WORKER
from qtorch.engine.kernels.primitive import KERNEL, inline
from qtorch.engine.kernels.spans import Ints, Memory, Scalars, numba_type
from qtorch.engine.numba_internals import c_function, keep_on_disk
from qtorch.engine.threads import Kernel
from qtorch.files import source_digest

SHOTS_PER_OUTCOME = 100
"""With more shots than this for each outcome, one binomial number for each outcome is quicker."""
CYCLES_PER_SHOT, CYCLES_PER_OUTCOME = 6, 30
UNIFORM_BITS = 52


class Draws(NamedTuple):
    """``chances`` and ``counts`` are (rows, outcomes). Each worker has an equal share of ``tables``."""

    chances: Scalars
    counts: Ints
    seeds: Ints
    tables: Ints
    shots: int
    cell_bits: int
    workers: int


@inline
def _uniform(seed: int, shot: int) -> int:
    """A whole number below ``2 ** UNIFORM_BITS``, from the generator SplitMix64."""
    bits = np.uint64(seed) + np.uint64(shot) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return int(np.int64((bits ^ bits >> np.uint64(31)) >> np.uint64(64 - UNIFORM_BITS)))


@inline
def _accumulate(chances: Scalars, outcomes: int, ends: Ints) -> None:
    """Where each outcome's share of the uniform numbers ends. The last possible outcome ends at the top."""
    total = running = 0.0
    for outcome in range(outcomes):
        total += max(chances[outcome], 0.0)  # Rounding can push a zero below zero.
    for outcome in range(outcomes):
        running += max(chances[outcome], 0.0)
        ends[outcome] = int(running / total * (1 << UNIFORM_BITS))


@inline
def _guide(ends: Ints, outcomes: int, firsts: Ints, cell_bits: int) -> None:
    """The first outcome in each of the equal cells of the uniform numbers, from which a search starts."""
    cells, shift, outcome = 1 << cell_bits, UNIFORM_BITS - cell_bits, 0
    for cell in range(cells + 1):
        firsts[cell] = 0
    for each in range(outcomes):
        firsts[ends[each] + (1 << shift) - 1 >> shift] += 1
    for cell in range(cells):
        outcome += firsts[cell]
        firsts[cell] = outcome


def _draw(_: int, calls: Any, worker: int, __: int, ___: int) -> int:
    draws = calls[0]
    rows, shift = len(draws.seeds), UNIFORM_BITS - draws.cell_bits
    outcomes, ends = len(draws.chances) // rows, draws.tables[worker * len(draws.tables) // draws.workers :]
    firsts = ends[outcomes:]
    for row in range(worker * rows // draws.workers, (worker + 1) * rows // draws.workers):
        counts, seed = draws.counts[row * outcomes :], draws.seeds[row]
        _accumulate(draws.chances[row * outcomes :], outcomes, ends)
        _guide(ends, outcomes, firsts, draws.cell_bits)
        for shot in range(draws.shots):
            uniform = _uniform(seed, shot)
            outcome = firsts[uniform >> shift]
            outcome += uniform >= ends[outcome]  # Most searches end here, without a branch to mispredict.
            while uniform >= ends[outcome]:
                outcome += 1
            counts[outcome] += 1
    return 0


@cache
def _kernel(bits: int) -> tuple[Kernel, Any]:
    table = types.CPointer(numba_type(Draws, bits, False))
    compiled = c_function(_draw, types.int64(types.int64, table, *[types.int64] * 3), **KERNEL)
    keep_on_disk(compiled, source_digest(kernels, Path(inspect.getfile(_draw))))
    compiled.compile()
    return Kernel(compiled, 0), compiled


def draw_counts(chances: np.ndarray, shots: int, generator: np.random.Generator) -> np.ndarray:
    """How often each outcome comes up in independent shots. ``chances`` and the result are (rows, outcomes).

    Each row of ``chances`` is taken relative to its sum.
    """
    rows, outcomes = chances.shape
    totals = chances.sum(1)
    if not (np.isfinite(totals) & (totals > 0)).all():
        raise ValueError("The probabilities of a circuit's outcomes do not have a positive, finite sum.")
    if shots > SHOTS_PER_OUTCOME * outcomes or not rows:
        chances = np.maximum(chances, 0, dtype=np.float64)
        return generator.multinomial(shots, chances / chances.sum(1, keepdims=True))
    cycles = rows * (CYCLES_PER_SHOT * shots + CYCLES_PER_OUTCOME * outcomes)
    workers = max(1, min(torch.get_num_threads(), rows, cycles // MIN_CYCLES_PER_WORKER))
    cell_bits = min(4 * outcomes, shots).bit_length() - 1
    share = outcomes + (1 << cell_bits) + 16  # The margin keeps workers out of each other's cache lines.
    counts, memory = np.zeros(chances.shape, np.int64), Memory()
    seeds, tables = generator.integers(1 << 63, size=rows), np.empty(workers * share, np.int64)
    draws = Draws(chances.ravel(), counts.ravel(), seeds, tables, shots, cell_bits, workers)
    _kernel(8 * chances.itemsize)[0].at_once(memory.store([draws])[0], workers, 0, 0, cycles)
    return counts
