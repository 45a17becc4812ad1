"""The settings of an IBM backend, checked once."""

from collections.abc import Sequence
from dataclasses import dataclass

from qtorch.checks import require_choice, require_positive

MAX_JOB_EXECUTIONS = 10_000_000
"""The service's limit on circuits times shots in one job."""


@dataclass(frozen=True)
class Options:
    """The arguments of `IBMBackend`, which describes them."""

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
    reuse_jobs: bool

    def __post_init__(self) -> None:
        for key in ("fake", "reuse_jobs"):
            if not isinstance(getattr(self, key), bool):
                raise ValueError(f"{key} must be true or false, not {getattr(self, key)!r}.")
        for key, highest in (("optimization_level", 3), ("resilience_level", 2)):
            if type(level := getattr(self, key)) is not int or not 0 <= level <= highest:
                raise ValueError(f"{key} must be a whole number from 0 to {highest}, not {level!r}.")
        for key in ("seed", "budget"):
            if (value := getattr(self, key)) is not None and (type(value) is not int or value < 0):
                raise ValueError(f"{key} must be a whole number of at least 0, or null, not {value!r}.")
        require_positive(shots=self.shots, session_seconds=self.session_seconds)
        require_choice(("job", "batch", "session"), mode=self.mode)
        if self.name is not None and not (isinstance(self.name, str) and self.name):
            raise ValueError(f"name must be a device's name, such as ibm_fez, or null, not {self.name!r}.")
        if not self.fake and self.name is not None and is_fake(self.name):
            raise ValueError(f"{self.name} is a fake device. Use backend=ibm_fake (fake=True in Python).")
        if self.layout and not self.fake and self.name is None:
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


def checked_layout(layout: Sequence[int] | None) -> tuple[int, ...] | None:
    """The device's qubit for each wire, as a tuple."""
    if layout is None:
        return None
    qubits = tuple(layout) if isinstance(layout, Sequence) else ()
    if not qubits or any(type(qubit) is not int or qubit < 0 for qubit in qubits):
        raise ValueError(f"layout must list one qubit number for each wire, not {layout!r}.")
    if len(set(qubits)) < len(qubits):
        raise ValueError(f"layout names a qubit twice: {list(qubits)}.")
    return qubits


def require_on_device(layout: tuple[int, ...], name: str, qubits: int) -> None:
    """Raise a ValueError if the layout names a qubit that the device lacks."""
    if max(layout) >= qubits:
        raise ValueError(f"layout names qubit {max(layout)}, but {name} has qubits 0 to {qubits - 1}.")
