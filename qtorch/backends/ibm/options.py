"""The settings of an IBM backend, checked once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from pydantic import AfterValidator, Field

from qtorch.arguments import Whole

MAX_JOB_EXECUTIONS = 10_000_000
"""The service's limit on circuits times shots in one job."""


def _distinct(qubits: Sequence[int]) -> Sequence[int]:
    if len(set(qubits)) < len(qubits):
        raise ValueError("it names a qubit twice")
    return qubits


Name = Annotated[str, Field(min_length=1)]
Natural = Annotated[Whole, Field(ge=0)]
Layout = Annotated[Sequence[Natural], Field(min_length=1), AfterValidator(_distinct)]
OptimizationLevel = Annotated[Natural, Field(le=3)]
ResilienceLevel = Annotated[Natural, Field(le=2)]


@dataclass(frozen=True)
class Options:
    """The arguments of `IBMBackend`, which describes them and checks each by itself."""

    name: str | None
    fake: bool
    shots: int
    seed: int | None
    layout: tuple[int, ...] | None
    optimization_level: int
    resilience_level: int
    mode: str
    session_seconds: int
    budget: int | None
    max_seconds: float | None
    reuse_jobs: bool

    def __post_init__(self) -> None:
        if not self.fake and self.name is not None and is_fake(self.name):
            raise ValueError(f"{self.name} is a fake device. Use backend=ibm_fake (fake=True in Python).")
        if self.layout and self.name is None:
            raise ValueError("A layout needs a name, since the least busy device changes from run to run.")
        if self.executions_per_row + self.executions_per_job > MAX_JOB_EXECUTIONS:
            raise ValueError(
                f"{self.shots:,} shots do not fit in a job of {MAX_JOB_EXECUTIONS:,} executions."
            )

    @property
    def twirls(self) -> tuple[int, int]:
        """The number of random variants of a circuit that error mitigation runs, and the shots of each."""
        each = min(self.shots, max(64, -(-self.shots // 32)))
        return -(-self.shots // each), each

    @property
    def noise_factors(self) -> tuple[int, ...]:
        """The amplifications of the noise at which every circuit runs."""
        return (1, 3, 5) if self.resilience_level == 2 else (1,)

    @property
    def executions_per_job(self) -> int:
        """The cost of calibrating the readout, which error mitigation adds to each job."""
        variants, shots = self.twirls
        return variants * shots if self.resilience_level else 0

    @property
    def executions_per_row(self) -> int:
        """The cost of one circuit, in one basis, at one setting of its angles."""
        variants, shots = self.twirls
        return variants * shots * len(self.noise_factors) if self.resilience_level else self.shots


def is_fake(name: str) -> bool:
    """Whether the name is that of one of Qiskit's snapshots of a device."""
    return name.startswith("fake_")


def require_on_device(layout: Sequence[int], name: str, qubits: int) -> None:
    """Raise a ValueError if the layout names a qubit that the device lacks."""
    if max(layout) >= qubits:
        raise ValueError(f"layout names qubit {max(layout)}, but {name} has qubits 0 to {qubits - 1}.")
