"""benchmarks/gpu.py survives cases that fail, crash or hang, and writes each result as it arrives."""

import csv
import importlib
import time
from pathlib import Path

import pytest

CASES = """
import os, time

def cases(subject, device):
    if subject == "broken":
        raise ImportError("no such peer")
    return {
        "first": lambda: {"ms": 1.0},
        "raises": lambda: 1 / 0,
        "crashes": lambda: os._exit(1),
        "hangs": lambda: time.sleep(600),
        "last": lambda: {"ms": 2.0},
    }
"""


@pytest.fixture
def outcomes(tmp_path, monkeypatch):
    (tmp_path / "gpu_timings.py").write_text(CASES)
    (tmp_path / "torch.py").write_text("")  # The children start sooner without the real one.
    monkeypatch.syspath_prepend(Path(__file__).parents[3] / "benchmarks")
    monkeypatch.syspath_prepend(tmp_path)
    command, table = importlib.import_module("gpu"), tmp_path / "results.csv"

    def run(subject, seconds):
        with table.open("w", newline="") as file:
            deadline = time.monotonic() + seconds
            command.run_cases(command.Report(file), "time", subject, {"device": "cpu"}, deadline, limit=2)
            rows = csv.DictReader(table.read_text().splitlines())
            return [(row["case"], row["status"]) for row in rows]

    return run


def test_a_lost_case_costs_only_itself(outcomes):
    assert outcomes("peer", 300) == [
        ("first", "ok"),
        ("raises", "failed"),
        ("crashes", "failed"),
        ("hangs", "timed out"),
        ("last", "ok"),
    ]


def test_a_peer_that_cannot_start_is_reported_once(outcomes):
    assert outcomes("broken", 300) == [("start", "failed")]


def test_nothing_starts_after_the_deadline(outcomes):
    assert outcomes("peer", 0) == [("start", "not reached")]
