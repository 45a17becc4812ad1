"""Calls to Qiskit Runtime's Sampler and Estimator, and the outputs that their results give."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import compress, product
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from qiskit.quantum_info import SparsePauliOp
from qiskit_ibm_runtime import EstimatorV2, SamplerV2
from scipy.linalg import hadamard

from qtorch.backends.ibm.cost import JOB_SECONDS, Cost
from qtorch.backends.ibm.errors import ServiceError
from qtorch.backends.ibm.options import Options
from qtorch.backends.ibm.plan import Piece, executions
from qtorch.backends.ibm.transpilation import REGISTER, Transpiled, execution_seconds, transpile
from qtorch.backends.sampling import Setting

_MAX_MITIGATED_WIRES = 8


class Pub(NamedTuple):
    """A piece, ready for a device."""

    transpiled: Transpiled
    piece: Piece


def prepare(job: Sequence[Piece], device: Any, options: Options) -> list[Pub]:
    """Transpile the circuits that the device has not seen, and refuse what it cannot run."""
    mitigated = options.resilience_level > 0
    widest = max((len(each.wires) for piece in job for each in piece.setting.marginals), default=0)
    if mitigated and widest > _MAX_MITIGATED_WIRES:
        raise ValueError(
            f"Error mitigation gives probabilities of at most {_MAX_MITIGATED_WIRES} wires, not {widest}. "
            "Set resilience_level=0."
        )
    arguments = (device, options.layout, options.optimization_level, not mitigated)
    return [Pub(transpile(piece.setting.program, *arguments), piece) for piece in job]


def estimate(pubs: Sequence[Pub], device: Any, options: Options) -> Cost:
    """What one job costs, by IBM's formula."""
    each = [execution_seconds(pub.transpiled, device, fmean(options.noise_factors)) for pub in pubs]
    rows = sum(len(pub.piece.angles) * seconds for pub, seconds in zip(pubs, each, strict=True))
    seconds = JOB_SECONDS + rows * options.executions_per_row + max(each) * options.executions_per_job
    return Cost(1, executions([pub.piece for pub in pubs], options), seconds)


def submit(pubs: Sequence[Pub], mode: Any, options: Options, **extra: Any) -> Any:
    """Start one job in ``mode``: a device, a Batch or a Session. ``extra`` adds options of the primitive."""
    if not options.resilience_level:
        sampled = [(transpiled.circuit, transpiled.values(piece.angles)) for transpiled, piece in pubs]
        return SamplerV2(mode, extra).run(sampled, shots=options.shots)
    # The twirls and noise factors are spelled out, so that the count of executions rests on no default.
    variants, shots = options.twirls
    estimator = EstimatorV2(mode, {"resilience_level": options.resilience_level, **extra})
    estimator.options.default_shots = options.shots
    estimator.options.twirling.num_randomizations = variants
    estimator.options.twirling.shots_per_randomization = shots
    if options.resilience_level == 2:
        estimator.options.resilience.zne.noise_factors = options.noise_factors
    return estimator.run(
        [(pub.transpiled.circuit, _observables(pub), pub.transpiled.values(pub.piece.angles)) for pub in pubs]
    )


def add_outputs(job: Sequence[Piece], result: Any, options: Options) -> None:
    """Add a job's result to the outputs of its pieces."""
    for piece, each in zip(job, result, strict=True):
        if not options.resilience_level:
            bits = each.data[REGISTER].to_bool_array(order="little")
            piece.setting.add_estimates(piece.output, bits, np.full((1, bits.shape[1]), 1 / bits.shape[1]))
            continue
        if not np.isfinite(each.data.evs).all():
            raise ServiceError(
                "Error mitigation gave no finite value. Use more shots or a lower resilience_level."
            )
        means = dict(zip(_parities(piece.setting), each.data.evs, strict=True))
        means[()] = np.ones(len(piece.output))
        for term in piece.setting.terms:
            piece.output[:, term.column] += term.coefficient * means[tuple(sorted(dict(term.word)))]
        for marginal in piece.setting.marginals:
            parities = np.stack([means[wires] for wires in _subsets(marginal.wires)], axis=1)
            columns = slice(marginal.column, marginal.column + marginal.width)
            piece.output[:, columns] += parities @ hadamard(marginal.width) / marginal.width


def _observables(pub: Pub) -> list[list[SparsePauliOp]]:
    """A column, which broadcasts against the rows. All are products of Z, so they share their shots."""
    qubit = dict(zip(pub.piece.setting.wires, pub.transpiled.read, strict=True))
    width = pub.transpiled.circuit.num_qubits
    return [
        [SparsePauliOp.from_sparse_list([("Z" * len(wires), [qubit[wire] for wire in wires], 1)], width)]
        for wires in _parities(pub.piece.setting)
    ]


@lru_cache(maxsize=256)
def _parities(setting: Setting) -> list[tuple[int, ...]]:
    """The sets of wires whose mean parities determine the setting's measurements."""
    words = {tuple(sorted(dict(term.word))) for term in setting.terms}
    return sorted(words.union(*(_subsets(marginal.wires) for marginal in setting.marginals)) - {()})


def _subsets(wires: tuple[int, ...]) -> list[tuple[int, ...]]:
    return [tuple(sorted(compress(wires, bits))) for bits in product((0, 1), repeat=len(wires))]
