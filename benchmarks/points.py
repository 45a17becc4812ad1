"""Draw the points of the sweep: for each kind of work, circuits and sizes that follow from a seed."""

import random
from collections.abc import Callable, Iterator, Sequence
from itertools import cycle
from typing import NamedTuple

import families as f
import jobs
import torch


class Point(NamedTuple):
    """``rows`` of 1 is a single input without a batch axis."""

    kind: str
    family: Callable[[int], f.Circuit]
    job: Callable
    wires: int
    rows: int
    dtype: torch.dtype = torch.float32
    shots: int | None = None


class Kind(NamedTuple):
    """Its points take the families and the jobs in turn, and grow from the fewest wires to the most."""

    families: Sequence[Callable[[int], f.Circuit]]
    jobs: Sequence[Callable]
    wires: tuple[int, int]
    most_rows: int
    shots: Sequence[int | None] = (None,)


CHAIN_ROWS = 4
_CHAINS = [f.brickwork, f.heisenberg, f.matrix_product_state]
_ANGLES = [family for family in f.FAMILIES if family is not f.amplitude_classifier]
_ENTANGLED = [f.basic_entangler, f.iqp, f.controlled_ring, f.excitations, f.fourier]
_HIGHER = [jobs.slope_in_loss, jobs.curvature_in_loss, jobs.hessian_times_vector]
KINDS = {
    "training": Kind(f.FAMILIES, [jobs.gradient], (4, 16), 3000),
    "higher": Kind(_ANGLES, _HIGHER, (2, 8), 400),
    "diagonal": Kind([f.iqp, f.qaoa, f.fourier, f.zz_feature_map], [jobs.gradient], (3, 15), 200),
    "chains": Kind(_CHAINS, [jobs.gradient], (13, 19), CHAIN_ROWS),
    "wide": Kind(_CHAINS, [jobs.gradient], (30, 120), CHAIN_ROWS),
    "shots": Kind(_ANGLES, [jobs.gradient, jobs.gradient, jobs.forward], (2, 7), 12, (200, 1000, 5000)),
    "small": Kind(f.FAMILIES, [jobs.forward, jobs.gradient], (2, 3), 1),
    "arithmetic": Kind(
        [f.dot_products, f.chebyshev, f.radial_bases, f.small_networks], [jobs.gradient], (3, 9), 600
    ),
    # PennyLane cannot build an amplitude embedding under torch.vmap, so no device could run one.
    "per-sample": Kind(_ANGLES, [jobs.per_sample], (2, 10), 300),
    "forward": Kind(f.FAMILIES, [jobs.forward], (3, 17), 5000),
    "large": Kind(_ENTANGLED, [jobs.forward, jobs.gradient], (18, 22), 1),
}
PLAIN = "plain"
"""The kind with first derivatives or none, over all families, widths and both precisions."""
PLAIN_ROWS = [1, 16, 256, 4096, 65536]
PLAIN_POINTS = {2: 8, 3: 6, 4: 8, 6: 8, 8: 8, 10: 8, 12: 8, 14: 6, 16: 6, 18: 4, 20: 4, 22: 2, 24: 2, 26: 1}
"""Their number, by wires."""
MAX_AMPLITUDES = 2**22
"""Rows times amplitudes at one point, unless it has a single row or is a chain."""


def plain_points(seed: int) -> Iterator[Point]:
    """Families in turn, with the other settings drawn at random."""
    rng = random.Random(seed)
    families = cycle(rng.sample(f.FAMILIES, len(f.FAMILIES)))
    for wires, count in PLAIN_POINTS.items():
        batches = [rows for rows in PLAIN_ROWS if rows == 1 or rows << wires <= MAX_AMPLITUDES]
        for _ in range(count):
            dtype, family, rows = (
                rng.choice([torch.float32, torch.float64]),
                next(families),
                rng.choice(batches),
            )
            yield Point(
                PLAIN, family, jobs.gradient if rng.random() < 0.6 else jobs.forward, wires, rows, dtype
            )


def points_of(name: str, count: int, seed: int) -> Iterator[Point]:
    """``count`` points of one of the `KINDS`. Wires and rows cover their range evenly in the logarithm."""
    kind, rng = KINDS[name], random.Random(f"{name} {seed}")
    families, turns = (cycle(rng.sample(each, len(each))) for each in (kind.families, kind.jobs))
    fewest, most = kind.wires
    for number, band in enumerate(rng.sample(range(count), count)):
        wires = round(fewest * (most / fewest) ** ((number + rng.random()) / count))
        rows = round(kind.most_rows ** ((band + rng.random()) / count))
        rows = min(rows, max(CHAIN_ROWS, MAX_AMPLITUDES >> wires))
        yield Point(name, next(families), next(turns), wires, rows, shots=rng.choice(kind.shots))
