"""A ground-state solver whose circuit is built by reinforcement learning."""

import logging
from collections.abc import Iterator
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from pennylane.pauli import PauliSentence
from threadpoolctl import threadpool_limits
from torch import nn

from qtorch import backends
from qtorch.arguments import Count, Positive, checked
from qtorch.metrics.energies import half_gap
from qtorch.models.minimised import OptimizerFactory
from qtorch.models.rl.agent import AgentSettings, DoubleDQN
from qtorch.models.rl.curriculum import MovingThreshold, Stage
from qtorch.models.rl.environment import Circuit, Environment
from qtorch.models.rl.observation import log_distance, observe
from qtorch.models.rl.records import Records
from qtorch.models.rl.replay import Transitions
from qtorch.models.stepwise import StepwiseModule
from qtorch.optim.derivative_free import draw_seed
from qtorch.physics.system import System, TrialState

log = logging.getLogger(__name__)

MAX_WIRES = 8
"""The Hamiltonian is a dense matrix, and wider circuits are past what the agent can search."""

_FINAL_REWARD = 5.0
_EPISODES_PER_STEP, _EPISODES_PER_LINE = 50, 250
_TOLERANCE = 1e-3  # Of the angles' optimiser, as a share of the target error.
_LINE = (
    "Episode %(episodes)d: %(mean_gates).1f gates on average, success rate %(success_rate).2f. "
    "The best circuit has %(best_gates)d gates and an error of %(best_error).2g"
)


class Episode(NamedTuple):
    """The last circuit, and whether it came below the threshold."""

    circuit: Circuit
    success: bool


def reward(before: float, after: float, success: bool, is_last: bool) -> float:
    """The reward for a gate that takes the error from `before` to `after`."""
    if success or is_last:
        return _FINAL_REWARD if success else -_FINAL_REWARD
    return max(-1.0, 1 - after / before) if before > 0 else -1.0


class AnsatzSearch(StepwiseModule):
    """An agent places gates on |0…0⟩ until the optimised energy comes below a moving threshold.

    The search always runs in the native engine. Its result is the smallest circuit within the target error.

    Args:
        system: A system that is set up, on at most `MAX_WIRES` qubits.
        optimizer: Builds the Q-network's optimiser from its parameters.
        episodes: Circuits to build.
        max_gates: An episode fails at this length.
        target_error: In the system's unit. The threshold goes no lower. It is cut to half the gap to the next
            level, which an excited state could otherwise meet.
        reference: What errors count from: the ``"exact"`` energy, or a ``"bound"`` from the Hamiltonian's
            coefficients. With the bound, the result lies within `target_error` of the lowest energy found.
        iterations: The most Newton steps for the angles after each gate.
        curriculum: How the threshold moves.
        agent: How the agent explores and learns.
        backend: What measures the final circuit.
    """

    task = "qtorch.tasks.ansatz_search.AnsatzSearchTask"
    actions: torch.Tensor

    @checked
    def __init__(
        self,
        system: System,
        optimizer: OptimizerFactory = torch.optim.Adam,
        episodes: Count = 2500,
        max_gates: Count = 40,
        target_error: Positive = 1.6e-3,
        reference: Literal["exact", "bound"] = "exact",
        iterations: Count = 30,
        curriculum: MovingThreshold | None = None,
        agent: AgentSettings | None = None,
        backend: str | backends.Backend = "native",
    ) -> None:
        super().__init__()
        self.register_load_state_dict_pre_hook(AnsatzSearch._take_shapes)
        agent = agent or AgentSettings()
        if agent.memory < max_gates:
            raise ValueError(f"The agent's memory must hold an episode of max_gates = {max_gates} steps.")
        if system.wires > MAX_WIRES:
            raise ValueError(f"The agent searches circuits of up to {MAX_WIRES} qubits, not {system.wires}.")
        self.system, self.episodes, self.max_gates = system, episodes, max_gates
        self.knows_exact, self.backend = reference == "exact", backends.resolve(backend)

        terms, self.exact = system.hamiltonian().pauli_rep, float(system.exact_energies()[0])
        matrix = terms.to_mat(range(system.wires))
        levels = np.linalg.eigvalsh(matrix)
        _require_lowest(self.exact, levels[0], _TOLERANCE * target_error)
        if self.knows_exact and (bound := half_gap(levels)) < target_error:
            log.info(
                "An excited state could meet the target, so that is lowered to half the gap, %.2g.", bound
            )
            target_error = bound
        self.target_error = target_error
        self.environment = Environment(matrix, _TOLERANCE * target_error, iterations)
        self.reference = self.exact if self.knows_exact else _lower_bound(terms)
        self.curriculum = curriculum or MovingThreshold()
        self.stage = Stage(self.curriculum.start)

        gate_set, empty = self.environment.gate_set, self.environment.circuit(())
        self.records, self.seed = Records(gate_set, empty), draw_seed()
        self.agent = DoubleDQN(len(self._observe(empty)), len(gate_set), agent, optimizer, self.seed)
        # Only the circuit is the model's state. The Q-network is a means to it, and belongs to `progress`.
        self.register_buffer("actions", None)
        self._keep(empty.actions, empty.angles)

    @property
    def threshold(self) -> float:
        """The error below which an episode now succeeds."""
        return max(self.stage.threshold, self.target_error)

    def trial_state(self) -> TrialState:
        """The circuit found, as a PennyLane function of its angles, and their optimised values."""
        circuit = partial(self.environment.gate_set.queue, tuple(self.actions.tolist()))
        return TrialState(circuit, self.angles.detach().clone(), "learned")

    def best_circuit(self) -> Circuit:
        """The smallest circuit so far within the target error or, without one, that of the lowest energy."""
        ground = self.exact if self.knows_exact else self.records.lowest_energy()
        return self.records.smallest(ground + self.target_error, self.environment.tolerance)

    def steps(self) -> Iterator[dict[str, float]]:
        while (left := self.episodes - self.stage.episodes) > 0:
            with threadpool_limits(1, "blas"):  # Its threads would fight torch's over tiny matrices.
                episodes = [self._play() for _ in range(min(left, _EPISODES_PER_STEP))]
            best = self.best_circuit()
            # A whole turn changes only the state's sign.
            self._keep(best.actions, (best.angles + np.pi) % (2 * np.pi) - np.pi)
            values = {
                "episodes": self.stage.episodes,
                "success_rate": float(np.mean([episode.success for episode in episodes])),
                "mean_gates": float(np.mean([len(episode.circuit.actions) for episode in episodes])),
                "median_error": float(np.median([episode.circuit.energy for episode in episodes]))
                - self.exact,
                "threshold": self.reference + self.threshold - self.exact,
                "exploration": self.agent.exploration,
                "best_gates": len(best.actions),
                "best_error": best.energy - self.exact,
            }
            if self.stage.episodes % _EPISODES_PER_LINE == 0:
                log.info(_LINE, values)
            yield values

    def progress(self) -> dict[str, Any]:
        return {
            "result": dict(self.state_dict()),
            "agent": self.agent.state_dict(),
            "records": self.records.state_dict(),
            "stage": tuple(self.stage),
            "seed": self.seed,
        }

    def restore(self, progress: dict[str, Any]) -> None:
        self.load_state_dict(progress["result"])
        self.agent.load_state_dict(progress["agent"])
        self.records.load_state_dict(progress["records"])
        self.stage, self.seed = Stage(*progress["stage"]), progress["seed"]

    def _take_shapes(self, state: dict[str, Any], prefix: str, *_: Any) -> None:
        """The circuit's length is part of what was learnt."""
        self._keep(state[f"{prefix}actions"], state[f"{prefix}angles"])

    def _keep(self, actions: Any, angles: Any) -> None:
        self.actions = torch.as_tensor(actions, dtype=torch.int64).clone()
        self.angles = nn.Parameter(torch.as_tensor(angles, dtype=torch.float64).clone())

    def _play(self) -> Episode:
        """Build one circuit, and learn from it."""
        circuit, steps, errors, success = self.environment.circuit(()), [], [], False
        while not success and len(circuit.actions) < self.max_gates:
            seen, allowed = self._observe(circuit), self.environment.useful(circuit.actions)
            action, before = self.agent.act(seen, allowed), circuit.energy - self.reference
            circuit = self.environment.circuit((*circuit.actions, action))
            self.records.add(circuit)
            errors.append(circuit.energy - self.reference)
            success, is_last = errors[-1] < self.threshold, len(circuit.actions) == self.max_gates
            steps.append((seen, allowed, action, reward(before, errors[-1], success, is_last)))
        self.agent.learn(Transitions(*map(np.array, zip(*steps, strict=True))))
        self.stage = self.curriculum.after(self.stage, min(errors), success)
        return Episode(circuit, success)

    def _observe(self, circuit: Circuit) -> np.ndarray:
        span = self.environment.circuit(()).energy - self.reference
        distance = log_distance(circuit.energy - self.reference - self.threshold, span, self.target_error)
        return observe(circuit.actions, self.environment.useful(circuit.actions), self.max_gates, distance)


def _lower_bound(terms: PauliSentence) -> float:
    """The energy if every Pauli word could take its better sign at once."""
    return float(sum(-abs(weight) if word else np.real(weight) for word, weight in terms.items()))


def _require_lowest(exact: float, lowest: float, tolerance: float) -> None:
    """Free gates keep no symmetry, so they head for the lowest state of any particle number."""
    if lowest < exact - tolerance - 1e-9 * abs(exact):
        raise ValueError(
            f"This Hamiltonian has a state at {lowest:.6g}, below the physical ground state at {exact:.6g}, "
            "and a circuit of free gates would find that. Add a penalty that lifts it, or use a solver that "
            "keeps the symmetries."
        )
