from functools import partial

import numpy as np
import pytest
import torch

from qtorch.models.rl import AgentSettings, MovingThreshold
from qtorch.models.rl.agent import DoubleDQN
from qtorch.models.rl.curriculum import Stage
from qtorch.models.rl.replay import Replay, Transitions


def episode(rewards):
    """Each step observes its own reward."""
    length = len(rewards)
    seen = np.array(rewards, np.float32)[:, None]
    return Transitions(seen, np.ones((length, 3), bool), np.zeros(length, int), np.array(rewards, np.float32))


def test_returns_stop_at_the_end_of_an_episode_and_survive_the_ring():
    replay = Replay(capacity=5, features=1, actions=3, discount=0.5, horizon=2)
    replay.add(episode([1, 2, 4]))
    replay.add(episode([8, 16, 32, 64]))
    now, later, weights = replay.sample(200, np.random.default_rng(0))
    columns = now.observations[:, 0], now.rewards, weights * later.observations[:, 0]
    assert set(zip(*columns, strict=True)) == {(4, 4, 0), (8, 16, 8), (16, 32, 16), (32, 64, 0), (64, 64, 0)}


def test_the_online_network_picks_an_allowed_action_and_the_target_values_it():
    agent = DoubleDQN(1, 3, AgentSettings(), partial(torch.optim.SGD, lr=0.1), seed=0)
    agent.network = lambda _: torch.tensor([[0.0, 1.0, 2.0]])
    agent.target = lambda _: torch.tensor([[9.0, 0.6, 7.0]])
    later = episode([0])._replace(allowed=np.array([[True, True, False]]))
    loss = agent.loss(episode([0.1]), later, np.array([0.5], np.float32))
    assert loss.item() == pytest.approx((0.1 + 0.5 * 0.6) ** 2 / 2)


def test_the_threshold_drops_with_successes_and_resets_to_the_best_error():
    curriculum = MovingThreshold(start=5, period=30, margin=1, successes=2)
    stages = [curriculum.after(Stage(5), 3, success=False)]
    for _ in range(31):
        stages.append(curriculum.after(stages[-1], 3.5, success=True))
    thresholds = [stages[index].threshold for index in (0, 1, 2, 18, 20, 28, 29, 31)]
    assert thresholds == pytest.approx([5, 5, 4.9, 4.1, 4, 4, 3 + 1, 3.9])


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (AgentSettings, {"hidden": 64}),
        (AgentSettings, {"hidden": [0]}),
        (AgentSettings, {"discount": 1.5}),
        (AgentSettings, {"horizon": 0}),
        (MovingThreshold, {"margin": 0}),
        (MovingThreshold, {"period": 2.5}),
    ],
)
def test_refuses_bad_settings(kind, settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        kind(**settings)
