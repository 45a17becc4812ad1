"""qtorch's own engine: exact, with shots, or with noise."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pennylane as qml
import torch
from torch import Tensor

from qtorch.arguments import check
from qtorch.backends.chances import outcome_chances
from qtorch.backends.device import Batch, Runner, add_parts, generator_at, random_generator, require_shots
from qtorch.backends.noise import NoiseModel
from qtorch.backends.protocol import Backend, Capabilities
from qtorch.backends.sampling import settings
from qtorch.backends.shift import ShiftRunner
from qtorch.circuit.program import Channel, Program
from qtorch.circuit.split import split
from qtorch.circuit.symbols import NeedsMatrixError
from qtorch.engine.counts import draw_counts
from qtorch.engine.density import DensityExecutor
from qtorch.engine.direct.executor import LazyExecutor
from qtorch.engine.executor import Executor
from qtorch.engine.planner import Strategy


@dataclass(frozen=True, eq=False)
class NativeBackend(Backend):
    """The compiled simulator. To change a setting, give the layer a new backend.

    Args:
        shots: Readings for each row and measurement basis; gradients then come from parameter shift.
            By default expectations are exact.
        noise: A `NoiseModel`, or its fields.
        seed: For the shots. By default it is drawn from torch's generator at the first use.
        strategy: Overrides the engine's cost estimate, for tests and measurements.
    """

    shots: int | None = None
    noise: Any = None
    seed: int | None = None
    strategy: Strategy | None = None
    _runners: dict[tuple[Program, torch.dtype], Runner] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        require_shots(self.shots)
        check("strategy", self.strategy, Strategy | None)
        if isinstance(self.noise, Mapping):
            object.__setattr__(self, "noise", NoiseModel(**self.noise))

    @property
    def capabilities(self) -> Capabilities:
        """As in `Backend`."""
        noise = bool(self.noise)
        return Capabilities(not self.shots, self.shots, noise, state=not (self.shots or noise), native=True)

    @cached_property
    def _generator(self) -> np.random.Generator:
        return random_generator(self.seed)

    def reseed(self, seed: int, place: Sequence[int]) -> None:
        """As in `Backend`."""
        if self.shots:
            vars(self)["_generator"] = generator_at(place, self.seed, seed)

    def with_shots(self, shots: int, seed: int | None) -> Backend:
        """As in `Backend`."""
        return replace(self, shots=shots, seed=seed if self.seed is None else self.seed)

    def pennylane_device(self, wires: Sequence[Hashable] | None) -> Any:
        """As in `Backend`. Its shots come from this backend's generator."""
        return None if self.noise else qml.device("qtorch.qubit", wires, seed=self._generator)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_runners": {}}

    def runner(self, program: Program, dtype: torch.dtype, device: torch.device) -> Runner:
        """A differentiable function for the program."""
        if self.noise and program.reads_state:
            raise NeedsMatrixError("it needs the state as an output")
        program = self.noise.apply(program) if self.noise else program
        return ShiftRunner(program, self, dtype) if self.shots else self._exact(program, dtype, device)

    def describe(self) -> str:
        """As in `Device`."""
        details = [f"{self.shots} shots"] if self.shots else []
        details += ["noise"] if self.noise else []
        return f"the native engine with {' and '.join(details)}" if details else "the native engine"

    def run(self, batches: Sequence[Batch]) -> list[np.ndarray]:
        """As in `Device`: draw counts from exact probabilities."""
        shots = self.shots or 1
        outputs = [np.zeros((len(angles), program.columns)) for program, angles in batches]
        for batch, output in zip(batches, outputs, strict=True):
            for setting in settings(batch.program):
                for rows, chances in outcome_chances(setting.program, batch, shots, self._simulate):
                    estimates = np.zeros((len(rows), batch.program.columns))
                    setting.add_counted(estimates, draw_counts(chances, shots, self._generator), shots)
                    output[rows] += estimates
        return outputs

    def _simulate(self, program: Program, angles: Tensor) -> Tensor:
        if (runner := self._runners.get((program, angles.dtype))) is None:
            if len(self._runners) >= 256:
                self._runners.clear()
            arguments = program, angles.dtype, angles.device
            runner = LazyExecutor(*arguments, partial(self._exact, *arguments), may_defer=False)
            self._runners[program, angles.dtype] = runner
        return runner([angles], len(angles), (len(angles), program.columns))

    def _exact(self, program: Program, dtype: torch.dtype, device: torch.device) -> Runner:
        if not program.is_noisy:
            return Executor(program, dtype, device, self.strategy)
        parts = [part for each in _in_measured_bases(program) for part in split(each)]
        return _Sum(
            [
                (DensityExecutor if part.is_noisy else Executor)(part, dtype, device, self.strategy)
                for part in parts
            ]
        )


def _in_measured_bases(program: Program) -> list[Program]:
    """Readout errors act in the basis that is read, so each basis needs a program of its own."""
    if not any(isinstance(gate, Channel) and gate.at_readout for gate in program.gates):
        return [program]
    return [
        replace(
            program,
            gates=setting.program.gates,
            terms=tuple(
                term._replace(word=tuple((wire, "Z") for wire, _ in term.word)) for term in setting.terms
            ),
            marginals=setting.marginals,
        )
        for setting in settings(program)
    ]


class _Sum:
    def __init__(self, runners: list[Runner]) -> None:
        self._runners = runners

    def __call__(self, operands: Sequence[Tensor], rows: int, shape: tuple[int, ...]) -> Tensor:
        return add_parts(runner(operands, rows, shape) for runner in self._runners)

    def explain(self, rows: int) -> list[str]:
        return [line for runner in self._runners for line in runner.explain(rows)]
