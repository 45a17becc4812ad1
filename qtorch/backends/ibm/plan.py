"""The work of one pass, cut into as few jobs as the service's limit allows."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from qtorch.backends.device import Batch
from qtorch.backends.ibm import options as limits
from qtorch.backends.ibm.options import Options
from qtorch.backends.sampling import Setting, settings
from qtorch.checks import NotFiniteError

_PIECE_EXECUTIONS = 1_000_000  # Bounds the memory for simulating and unpacking shots. It adds no jobs.


class Piece(NamedTuple):
    """Some rows of a batch in one basis: a PUB, to Qiskit. ``output`` is a view of the batch's result."""

    setting: Setting
    angles: np.ndarray
    output: np.ndarray


def plan_jobs(batches: Sequence[Batch], outputs: Sequence[np.ndarray], options: Options) -> list[list[Piece]]:
    """The pieces of each job."""
    capacity = (limits.MAX_JOB_EXECUTIONS - options.executions_per_job) // options.executions_per_row
    piece_rows = max(1, _PIECE_EXECUTIONS // options.executions_per_row)
    jobs: list[list[Piece]] = []
    room = 0
    for batch, output in zip(batches, outputs, strict=True):
        angles = np.asarray(batch.angles, dtype=float)
        if not np.isfinite(angles).all():
            raise NotFiniteError("A gate's angle is NaN or infinite, so nothing was submitted.")
        for setting in settings(batch.program):
            if not setting.marginals and not any(term.word for term in setting.terms):
                for term in setting.terms:
                    output[:, term.column] += term.coefficient
                continue
            start = 0
            while start < len(angles):
                if not room:
                    jobs.append([])
                    room = capacity
                stop = min(len(angles), start + room, start + piece_rows)
                jobs[-1].append(Piece(setting, angles[start:stop], output[start:stop]))
                room -= stop - start
                start = stop
    return jobs


def executions(job: Sequence[Piece], options: Options) -> int:
    """The number of times that the device runs a circuit for this job."""
    return sum(len(piece.angles) for piece in job) * options.executions_per_row + options.executions_per_job


def fingerprint(jobs: Sequence[Sequence[Piece]], options: Options) -> str:
    """The same for the same request in any process.

    It covers the circuits before transpilation, since the least busy device and its best qubits change by the
    hour, and leaves out the limits and the mode, which a rerun may well change. Stored journals are keyed by
    it, so a test pins its value.
    """
    levels = (options.optimization_level, options.resilience_level)
    digest = hashlib.sha256(
        repr((options.name, options.shots, options.seed, options.layout, levels)).encode()
    )
    for job in jobs:
        for piece in job:
            digest.update(repr((piece.setting, piece.angles.shape)).encode())
            digest.update(piece.angles.tobytes())
    return digest.hexdigest()[:32]
