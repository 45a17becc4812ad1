import sys
import time

import pytest
import torch

from qtorch.engine import crowding


@pytest.fixture
def two_threads():
    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(threads)


@pytest.mark.skipif(sys.platform != "linux", reason="needs GNU OpenMP")
@pytest.mark.parametrize(("cores", "is_crowded"), [(1.9, False), (1.0, True)])
def test_sleeping_teams_exist_only_while_the_cores_are_crowded(monkeypatch, two_threads, cores, is_crowded):
    assert crowding.seconds_available() > time.process_time() - 1
    watcher, start = crowding.Crowding(), time.perf_counter()
    for elapsed in (0.0, 0.25):
        monkeypatch.setattr(crowding, "seconds_available", lambda seconds=cores * elapsed: seconds)
        watcher.look(start + elapsed)
    assert bool(watcher.teams) == is_crowded
    monkeypatch.setattr(crowding, "seconds_available", lambda: 1.0)
    watcher.look(start + 0.5)
    for team in watcher.teams:
        team.join(8)
        assert not team.is_alive()
    assert torch.get_num_threads() == 2
