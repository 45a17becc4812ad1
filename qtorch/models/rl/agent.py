"""A double deep Q-network that learns from replayed steps."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, fields
from itertools import pairwise
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from qtorch.arguments import Count, NonNegative, check
from qtorch.models.minimised import OptimizerFactory, needs_fixed_objective, require_finite
from qtorch.models.rl.replay import Replay, Transitions

_Chance = Annotated[NonNegative, Field(le=1)]


@dataclass(frozen=True)
class AgentSettings:
    """How the agent explores and learns.

    Args:
        hidden: The widths of the network's hidden layers.
        batch_size: Transitions in each update.
        memory: The number of latest steps that they are drawn from.
        steps_per_update: Gates placed for each update.
        target_period: Updates between copies to the target network.
        discount: The weight of a reward that comes one step later.
        horizon: Steps of real rewards before the target network's estimate takes over.
        exploration_decay: The chance of a random action starts at 1, and each update multiplies it by this.
        least_exploration: That chance's floor.
    """

    hidden: Sequence[Count] = (128, 128)
    batch_size: Count = 64
    memory: Count = 20_000
    steps_per_update: Count = 4
    target_period: Count = 100
    discount: _Chance = 0.88
    horizon: Count = 6
    exploration_decay: _Chance = 0.999
    least_exploration: _Chance = 0.05

    def __post_init__(self) -> None:
        for field in fields(self):
            check(field.name, getattr(self, field.name), field.type)


class QNetwork(nn.Module):
    """Values (..., actions) from observations (..., features): the state's own, plus each advantage."""

    def __init__(self, features: int, hidden: Sequence[int], actions: int) -> None:
        super().__init__()
        widths = [features, *hidden]
        layers = [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.LeakyReLU())]
        self.layers = nn.Sequential(*layers, nn.Linear(widths[-1], 1 + actions))

    def forward(self, observations: Tensor) -> Tensor:
        outputs = self.layers(observations)
        value, advantages = outputs[..., :1], outputs[..., 1:]
        return value + advantages - advantages.mean(-1, keepdim=True)


class DoubleDQN:
    """The online `network` picks the later action, and its older copy, `target`, values it."""

    def __init__(
        self, features: int, actions: int, settings: AgentSettings, optimizer: OptimizerFactory, seed: int
    ) -> None:
        self.settings, self.updates = settings, 0
        self.network = QNetwork(features, settings.hidden, actions)
        self.target = copy.deepcopy(self.network)
        self.optimizer = optimizer(self.network.parameters())
        if (
            needs_fixed_objective(self.optimizer)
            or not getattr(self.optimizer, "uses_gradients", True)
            or hasattr(self.optimizer, "attach")
        ):
            raise ValueError("The optimizer trains the agent's Q-network, so it must be adam or sgd.")
        self.replay = Replay(settings.memory, features, actions, settings.discount, settings.horizon)
        self._generator = np.random.default_rng(seed)

    @property
    def exploration(self) -> float:
        """The present chance of a random action."""
        return max(self.settings.least_exploration, self.settings.exploration_decay**self.updates)

    @torch.no_grad()
    def act(self, observation: np.ndarray, allowed: np.ndarray) -> int:
        """One of the `allowed` (actions,): mostly the best for the `observation` (features,)."""
        choices = np.flatnonzero(allowed)
        if self._generator.random() < self.exploration:
            return int(self._generator.choice(choices))
        return int(choices[self.network(torch.from_numpy(observation)).numpy()[choices].argmax()])

    def learn(self, episode: Transitions) -> None:
        """Remember an episode, and make the updates that are due."""
        self.replay.add(episode)
        while self.updates < self.replay.added // self.settings.steps_per_update:
            loss = self.loss(*self.replay.sample(self.settings.batch_size, self._generator))
            self.optimizer.zero_grad()
            require_finite(loss).backward()
            self.optimizer.step()
            self.updates += 1
            if self.updates % self.settings.target_period == 0:
                self.target.load_state_dict(self.network.state_dict())

    def loss(self, now: Transitions, later: Transitions, weights: np.ndarray) -> Tensor:
        """The Huber loss of the values of the actions taken. The arguments come from `Replay.sample`."""
        with torch.no_grad():
            seen, allowed = torch.from_numpy(later.observations), torch.from_numpy(later.allowed)
            picked = self.network(seen).where(allowed, -torch.inf).argmax(1, keepdim=True)
            future = self.target(seen).gather(1, picked)[:, 0]
            wanted = torch.from_numpy(now.rewards) + torch.from_numpy(weights) * future
        taken = torch.from_numpy(now.actions)[:, None]
        values = self.network(torch.from_numpy(now.observations)).gather(1, taken)[:, 0]
        return nn.functional.huber_loss(values, wanted)

    def state_dict(self) -> dict[str, Any]:
        """A copy of all that its later actions depend on."""
        parts = {name: part.state_dict() for name, part in self._parts().items()}
        generator = self._generator.bit_generator.state
        return copy.deepcopy(parts) | {"updates": self.updates, "generator": generator}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Return to the moment of `state_dict`."""
        for name, part in self._parts().items():
            part.load_state_dict(copy.deepcopy(state[name]))  # An optimiser would share the tensors.
        self.updates, self._generator.bit_generator.state = state["updates"], state["generator"]

    def _parts(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("network", "target", "optimizer", "replay")}
