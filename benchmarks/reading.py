"""Reading a large ROOT tree with TableData, against uproot alone: python -m benchmarks.reading [EVENTS].

The tree has ten features in float32 and a label, in baskets of 100,000 events. Times are the best of three.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import uproot

from qtorch.data import TableData

FEATURES = [f"x{index}" for index in range(10)]
BASKET = 100_000


def write(path, events, compression):
    rng = np.random.default_rng(0)
    with uproot.recreate(path, compression=compression) as file:
        tree = file.mktree("events", dict.fromkeys(FEATURES, np.float32) | {"label": np.int32})
        for _ in range(events // BASKET):
            label = rng.integers(2, size=BASKET, dtype=np.int32)
            features = {name: (rng.normal(size=BASKET) + 0.3 * label).astype(np.float32) for name in FEATURES}
            tree.extend(features | {"label": label})


def uproot_alone(path):
    with uproot.open(path) as file:
        file["events"].arrays(library="np")


def seconds(action, path):
    """Wall-clock and processor time."""
    times = []
    for _ in range(3):
        start = time.perf_counter(), time.process_time()
        action(path)
        times.append((time.perf_counter() - start[0], time.process_time() - start[1]))
    return np.min(times, axis=0)


def main(events=10_000_000):
    actions = {
        "read": lambda path: TableData("label").read(path),
        "read and split": lambda path: TableData("label", path=path).setup(),
    }
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "events.root"
        for name, compression in {"zlib": uproot.ZLIB(1), "Zstandard": uproot.ZSTD(1)}.items():
            write(path, events, compression)
            alone = seconds(uproot_alone, path)
            print(f"{name}: uproot alone {alone[0]:.2f} s ({alone[1]:.2f} s of processor time)")
            for title, action in actions.items():
                own = seconds(action, path)
                wall, processor = own / alone
                print(f"  {title}: {own[0]:.2f} s, {wall:.2f} times ({processor:.2f} in processor time)")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
