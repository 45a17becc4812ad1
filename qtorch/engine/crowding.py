"""Stop OpenMP's idle threads from spinning while other programs compete for the cores.

Between two operations, torch's threads spin for milliseconds. Alone, that saves a sixth of the time. Beside
another such process, the spinning threads keep the working ones off the cores, and a step takes five to fifty
times as long. GNU OpenMP reads its settings only once, but its manual promises to spin only briefly while a
process has more OpenMP threads than the machine has cores. So a few sleeping teams of threads switch the
spinning off, and no number in the calculation changes.
"""

import math
import os
import sys
import threading
import time

import psutil
import torch

LOOK_SECONDS, HOLD_SECONDS = 0.2, 10.0
"""How often to look, and how long a finding holds if no further look comes."""
MISSING_CORES = 0.5
"""The cores are crowded if other programs leave this many fewer than torch has threads."""
MAX_TEAMS = 4
"""Enough for a process that uses half of the logical cores, as torch does by default."""


def seconds_available() -> float:
    """The time that this process has had on its cores, and the time that they were idle."""
    times, own = psutil.cpu_times(percpu=True), os.sched_getaffinity(0)
    return time.process_time() + sum(
        each.idle + each.iowait for core, each in enumerate(times) if core in own
    )


class Crowding:
    """Call `look` often while computing. It acts only on Linux, where torch uses GNU OpenMP."""

    def __init__(self) -> None:
        self._next_look = 0.0 if sys.platform == "linux" else math.inf
        self._latest: tuple[float, float] | None = None
        self._crowded_until = 0.0
        self.teams: list[threading.Thread] = []

    def look(self, now: float) -> None:
        """``now`` is `time.perf_counter`. Most calls return at once."""
        if now < self._next_look:
            return
        self._next_look, threads = now + LOOK_SECONDS, torch.get_num_threads()
        earlier, self._latest = self._latest, (now, available := seconds_available())
        if earlier is None or threads == 1:
            return
        is_crowded = (available - earlier[1]) / (now - earlier[0]) < threads - MISSING_CORES
        self._crowded_until = now + HOLD_SECONDS if is_crowded else now
        if is_crowded and not any(team.is_alive() for team in self.teams):
            count = min(MAX_TEAMS, len(os.sched_getaffinity(0)) // (threads - 1))
            self.teams = [self._start_team() for _ in range(count)]

    def _start_team(self) -> threading.Thread:
        def lead() -> None:
            try:
                torch.ones(1 << 17, device="cpu")  # Large enough for torch to start a team for this thread.
            finally:
                has_team.set()
            while time.perf_counter() < self._crowded_until:
                time.sleep(LOOK_SECONDS)

        has_team, leader = threading.Event(), threading.Thread(target=lead, name="qtorch-idle", daemon=True)
        leader.start()
        has_team.wait()
        return leader


CROWDING = Crowding()
