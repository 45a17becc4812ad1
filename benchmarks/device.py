"""Time bare QNodes on qtorch.qubit beside default.qubit and lightning.qubit: python benchmarks/device.py.

Name some programs of `programs.py` to time only those. Each peer runs in a process of its own, and one that
fails or takes longer than the limit is left out.
"""

import multiprocessing
import statistics
import sys
import warnings

import numpy as np
from programs import BATCHED_TRAINING, OTHER_PROGRAMS, WITH_SHOTS
from timing import seconds

PROGRAMS = BATCHED_TRAINING | OTHER_PROGRAMS
PEERS = ("default.qubit", "lightning.qubit")
LIMIT_SECONDS = 20


def measure(program: str, device: str) -> tuple[float, np.ndarray]:
    """The seconds that a step takes once it is warm, and the numbers of the first."""
    warnings.simplefilter("ignore")
    step = PROGRAMS[program](device)
    numbers = np.asarray(step(), dtype=float)
    return seconds(step, long=1.0), numbers


def main(names: list[str]) -> None:
    context, ratios = multiprocessing.get_context("spawn"), {}
    pool = context.Pool(1)
    print("| Program | qtorch.qubit (ms) | default.qubit | lightning.qubit | Ratio to the better |")
    print("|---|---|---|---|---|")
    for program in names or PROGRAMS:
        ours, expected = pool.apply(measure, (program, "qtorch.qubit"))
        times = []
        for peer in PEERS:
            try:
                time, numbers = pool.apply_async(measure, (program, peer)).get(LIMIT_SECONDS)
            except Exception as error:
                print(f"{peer} gave no time for {program}: {error!r}", file=sys.stderr)
                pool.terminate()
                pool, time = context.Pool(1), np.inf
            else:
                np.testing.assert_allclose(expected, numbers, atol=0.15 if program in WITH_SHOTS else 1e-4)
            times.append(time)
        ratios[program] = min(times) / ours
        cells = [f"{1e3 * each:,.2f}" if np.isfinite(each) else "none" for each in (ours, *times)]
        print(f"| `{program}` | {' | '.join(cells)} | {ratios[program]:.1f} |", flush=True)
    for title, group in (("batched training", BATCHED_TRAINING), ("other programs", OTHER_PROGRAMS)):
        if found := [ratios[each] for each in group if each in ratios]:
            print(f"Geometric mean over {title}: {statistics.geometric_mean(found):.1f}")


if __name__ == "__main__":
    main(sys.argv[1:])
