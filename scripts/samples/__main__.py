"""Generate the shipped samples: python -m scripts.samples --output qtorch/data/samples --overwrite

This takes about ten minutes on one core. Truth-level events are kept in the cache, so a change to a detector
needs only the last minute or two. With the same seed, platform and versions of the libraries, the files are
the same byte for byte. Their classes are balanced, and their rows are shuffled.
"""

import argparse
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path

import numpy as np

from scripts.samples import processes
from scripts.samples.b_jets import jet_table
from scripts.samples.events import Event, Process, events
from scripts.samples.files import balanced, write_hdf5, write_jets
from scripts.samples.substructure import features, image
from scripts.samples.w_jets import trimmed_jets

Source = Callable[[Process, int], Iterator[Event]]
"""The events of so many chunks of a process."""

_FILES = {
    "jets": ["jets.csv.gz"],
    "no_pile": ["pileup_features_no_pile.h5", "pileup_images_no_pile.h5"],
    "pile": ["pileup_features_pile.h5", "pileup_images_pile.h5"],
}
_PIXEL_STEP = 0.125  # GeV. Far below the resolution, and exact in binary, so images compress well.


def main(argv: list[str] | None = None) -> None:
    """Write each sample that the command line asks for."""
    parser = _parser()
    arguments = parser.parse_args(argv)
    if arguments.chunk_size < 1 or arguments.seed < 0:
        parser.error("--chunk-size must be positive, and --seed not negative.")
    paths = {sample: [arguments.output / name for name in _FILES[sample]] for sample in arguments.only}
    if not arguments.overwrite and (taken := [str(path) for path in chain(*paths.values()) if path.exists()]):
        parser.error(f"Pass --overwrite to replace {', '.join(taken)}.")
    arguments.output.mkdir(parents=True, exist_ok=True)

    def source(process: Process, chunks: int) -> Iterator[Event]:
        return events(process, chunks, arguments.chunk_size, arguments.seed, arguments.cache)

    for sample, targets in paths.items():
        generator = np.random.default_rng(arguments.seed)
        if sample == "jets":
            count = _b_jets(source, generator, targets[0])
        else:
            count = _w_jets(source, generator, sample == "pile", *targets)
        print(f"Wrote {count:,} jets to {' and '.join(map(str, targets))}")


def _b_jets(source: Source, generator: np.random.Generator, path: Path) -> int:
    table = jet_table(chain(source(processes.SOFT_B_PAIRS, 12), source(processes.HARD_B_PAIRS, 9)), generator)
    rows = balanced(table["Jet_LABEL"].to_numpy(), generator)
    write_jets(path, table.iloc[rows])
    return len(rows)


def _w_jets(
    source: Source, generator: np.random.Generator, pile_up: bool, features_path: Path, images_path: Path
) -> int:
    minimum_bias = list(source(processes.MINIMUM_BIAS, 3)) if pile_up else []
    qcd = list(trimmed_jets(source(processes.DIJETS, 8), minimum_bias, generator))
    jets = qcd + list(trimmed_jets(source(processes.W_PAIRS, 9), minimum_bias, generator))
    labels = np.arange(len(jets)) >= len(qcd)
    rows = balanced(labels, generator)
    write_hdf5(features_path, np.array([features(jets[row]) for row in rows]), labels[rows])
    images = np.array([image(jets[row]) for row in rows])[:, None]
    write_hdf5(images_path, np.round(images / _PIXEL_STEP) * _PIXEL_STEP, labels[rows])
    return len(rows)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m scripts.samples", description="Generate the jet samples."
    )
    parser.add_argument("--output", type=Path, required=True, help="the folder to write to")
    parser.add_argument("--overwrite", action="store_true", help="replace files that are already there")
    parser.add_argument("--only", nargs="+", choices=list(_FILES), default=list(_FILES), help="default: all")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--chunk-size", type=int, default=2000, help="events per chunk; scales every sample")
    parser.add_argument(
        "--cache",
        type=Path,
        default=Path.home() / ".cache/qtorch/events",
        help="keeps the truth-level events",
    )
    return parser


if __name__ == "__main__":
    main()
