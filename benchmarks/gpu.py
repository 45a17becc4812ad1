"""Check the GPU kernels against the CPU's, and then time them beside TorchLayer, JAX and lightning.gpu.

usage: python benchmarks/gpu.py [--device cuda:0] [--output CSV] [--minutes 8] [--peer-seconds 20]
                                [--sizes usual filled wide] [--only NAME...] [--check-only]

It runs from a checkout, and needs neither a network nor Hydra. Every case runs in a child process and has a
time limit, so a crash or a hang costs only that case. Each result is printed and written as it arrives.

It exits with 1 if a check fails or is not reached, in which case nothing is timed, or if qtorch fails at a
timed point. A peer that fails, or an aim that is missed, is only reported. The aims are 10 times the speed of
the fastest peer and, on states of 24 to 30 wires, 60% of the memory traffic of a plain copy.

On a machine that has only torch, Numba, numba-cuda and the usual scientific packages, bring the rest as
wheels. First, with a network and for that machine's Python version:

    pip download --only-binary=:all: --python-version 3.12 -d wheels "numpy<2.5" "pennylane==0.45.*" pydantic
    rm wheels/scipy* wheels/pennylane_lightning*

Then, on the machine with the card:

    pip install --no-index --no-deps --target extra wheels/*.whl
    PYTHONPATH=extra python benchmarks/gpu.py --output gpu.csv

To look for races, run the checks under NVIDIA's sanitizer:

    compute-sanitizer --tool racecheck --target-processes all \\
        python benchmarks/gpu.py --check-only --minutes 120
"""

import argparse
import csv
import importlib
import multiprocessing
import os
import statistics
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, TextIO

sys.path.insert(1, str(Path(__file__).resolve().parents[1]))  # So that qtorch need not be installed.

KERNELS = ["complex32", "real32", "complex64", "real64"]
PEERS = ["TorchLayer", "JAX", "lightning.gpu"]
COLUMNS = ["phase", "subject", "case", "status", "ms", "of a copy", "detail"]
CHECK_SHARE, OWN_SHARE, ALL_SHARE = 0.6, 0.8, 0.97
"""The checks, qtorch's timings and the peers' timings must end when these shares of the time have passed."""

Result = dict[str, Any]


class Report:
    """Prints each result and appends it to a CSV file at once, from any thread."""

    def __init__(self, file: TextIO) -> None:
        self.results: list[Result] = []
        self._file, self._lock = file, threading.Lock()
        self._writer = csv.DictWriter(file, COLUMNS, extrasaction="ignore")
        self._writer.writeheader()

    def add(self, result: Result) -> None:
        with self._lock:
            self.results.append(result)
            self._writer.writerow(result)
            self._file.flush()
            timing = f"{result['ms']:.3f} ms " if "ms" in result else ""
            start = "{phase:6}{subject:14}{case:32}{status:12}".format_map(result)
            print(f"{start}{timing}{result.get('detail', '')}", flush=True)

    def of(self, phase: str, subject: str | None = None) -> list[Result]:
        return [
            each for each in self.results if each["phase"] == phase and subject in (None, each["subject"])
        ]


def describe(error: Exception) -> Result:
    return {"status": "failed", "detail": " ".join(f"{type(error).__name__}: {error}".split())[:400]}


def serve(pipe: Connection, module: str, subject: str, options: dict[str, Any], done: int) -> None:
    """In the child, send the names of a module's cases, and then the result of each from `done` on."""
    try:
        cases: dict[str, Callable[[], Result]] = importlib.import_module(module).cases(subject, **options)
    except Exception as error:
        pipe.send(describe(error))
        return
    pipe.send(list(cases))
    for case in list(cases.values())[done:]:
        try:
            pipe.send({"status": "ok"} | case())
        except Exception as error:
            pipe.send(describe(error) | {"restart": not card_still_works(options["device"])})


def card_still_works(device: str) -> bool:
    """After some errors, every later call of CUDA in the process fails too."""
    import torch

    try:
        return bool(torch.ones(1, device=device).item())
    except Exception:
        return False


def receive(pipe: Connection, seconds: float) -> Any:
    try:
        if pipe.poll(max(0.0, seconds)):
            return pipe.recv()
    except EOFError:
        return {"status": "failed", "detail": "Its process ended abruptly.", "restart": True}
    return {"status": "timed out", "detail": f"It took over {max(0.0, seconds):.0f} s.", "restart": True}


def run_cases(
    report: Report, phase: str, subject: str, options: dict[str, Any], deadline: float, limit: float
) -> None:
    """Run a subject's cases in a child, for up to `limit` seconds each. A lost child is replaced."""
    module = {"check": "gpu_checks", "time": "gpu_timings"}[phase]
    context, label = multiprocessing.get_context("spawn"), {"phase": phase, "subject": subject}
    names, done = ["start"], 0
    while done < len(names) and time.monotonic() < deadline:
        pipe, childs_end = context.Pipe(duplex=False)
        child = context.Process(target=serve, args=(childs_end, module, subject, options, done), daemon=True)
        child.start()
        childs_end.close()
        try:
            if not isinstance(answer := receive(pipe, deadline - time.monotonic()), list):
                report.add(label | {"case": "start"} | answer)
                done += names == ["start"]
                break
            names = answer
            for name in names[done:]:
                result = receive(pipe, min(limit, deadline - time.monotonic()))
                report.add(label | {"case": name} | result)
                done += 1
                if result.get("restart"):
                    break
        finally:
            child.kill()
            child.join(5)
    for name in names[done:]:
        report.add(label | {"case": name, "status": "not reached"})


def all_ok(results: list[Result]) -> bool:
    return all(each["status"] == "ok" for each in results)


def summarise(report: Report) -> None:
    """Compare each of qtorch's timings with the fastest peer's, and with the aims."""
    timed = [each for each in report.of("time") if each["status"] == "ok"]
    ratios = []
    for ours in (each for each in timed if each["subject"] == "qtorch"):
        peers = [each for each in timed if each["case"] == ours["case"] and each is not ours]
        line = f"{ours['case']:32}{ours['ms']:10.3f} ms"
        if fastest := min(peers, key=lambda each: each["ms"], default=None):
            ratios.append(fastest["ms"] / ours["ms"])
            line += f", {ratios[-1]:.1f} times as fast as {fastest['subject']}"
        if "of a copy" in ours:
            line += f", at {ours['of a copy']:.0%} of a copy's speed (aim: 60%)"
        at_point = [each for each in report.of("time") if each["case"] == ours["case"]]
        print(
            line
            + "".join(f"; {each['subject']} {each['status']}" for each in at_point if each["status"] != "ok")
        )
    if ratios:
        print(
            f"Against the fastest peer that finished, at {len(ratios)} points: geometric mean "
            f"{statistics.geometric_mean(ratios):.1f} (aim: 10), worst {min(ratios):.1f} (aim: 2)."
        )


def check_and_time(arguments: argparse.Namespace, report: Report) -> bool:
    start, seconds, device = time.monotonic(), 60 * arguments.minutes, {"device": arguments.device}

    def run(phase: str, subject: str, options: dict[str, Any], share: float) -> None:
        run_cases(report, phase, subject, options, start + share * seconds, share * seconds / 2)

    run("check", "machine", device, CHECK_SHARE)
    if all_ok(report.results):  # Each child compiles other kernels, so they run side by side.
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            share = ALL_SHARE if arguments.check_only else CHECK_SHARE
            list(pool.map(lambda kernel: run("check", kernel, device, share), KERNELS))
    passed = all_ok(report.results)
    print("Every check passed." if passed else "Not every check passed, so nothing is timed.", flush=True)
    if not passed or arguments.check_only:
        return passed

    points = device | {"sizes": arguments.sizes, "only": arguments.only}
    run("time", "qtorch", points, OWN_SHARE)
    expected = {each["case"]: each["output"] for each in report.of("time") if "output" in each}
    for index, peer in enumerate(PEERS):
        now = time.monotonic()
        deadline = now + (start + ALL_SHARE * seconds - now) / (len(PEERS) - index)
        run_cases(report, "time", peer, points | {"expected": expected}, deadline, arguments.peer_seconds)
    summarise(report)
    return all_ok(report.of("time", "qtorch"))


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--device", default="cuda:0", help="cpu tries the command out without a card")
    parser.add_argument("--output", type=Path, default=time.strftime("runs/gpu-%Y%m%d-%H%M%S.csv"))
    parser.add_argument("--minutes", type=float, default=8, help="the limit for the whole command")
    parser.add_argument("--peer-seconds", type=float, default=20, help="a peer's limit at each point")
    parser.add_argument("--sizes", nargs="+", choices=["usual", "filled", "wide"])
    parser.add_argument("--only", nargs="+", metavar="NAME", help="time only these circuits")
    parser.add_argument("--check-only", action="store_true")
    arguments = parser.parse_args()
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # Or JAX takes most of the card at once.
    arguments.output.parent.mkdir(parents=True, exist_ok=True)
    with arguments.output.open("w", newline="", encoding="utf-8") as file:
        print(f"Writing the results to {arguments.output}", flush=True)
        return int(not check_and_time(arguments, Report(file)))


if __name__ == "__main__":
    sys.exit(main())
