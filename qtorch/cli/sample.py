"""The command that generates events with a trained generator."""

import argparse
from pathlib import Path

from qtorch.runs.run import Run


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `qtorch sample`."""
    parser.add_argument("run", type=Path, help="a run folder, or its model.ckpt")
    parser.add_argument(
        "overrides", nargs="*", default=[], help="another backend (backend=NAME backend.KEY=VALUE)"
    )
    parser.add_argument(
        "--events", type=float, required=True, help="how many to generate, such as 5000 or 1e6"
    )
    parser.add_argument("--output", type=Path, required=True, help="the CSV, Parquet or ROOT file to write")
    parser.add_argument(
        "--seed", type=int, default=0, help="the same seed gives the same events (default: 0)"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace the output, whatever it holds")
    parser.add_argument(
        "--trust", action="store_true", help="let the checkpoint import and run code from outside qtorch"
    )


def run(arguments: argparse.Namespace) -> None:
    """Write the events."""
    for override in arguments.overrides:
        if override.partition("=")[0] == "seed":
            raise ValueError(f"Give the seed of the events as an option: --{override}")
    opened = Run(arguments.run, arguments.trust, arguments.overrides)
    opened.sample(arguments.events, arguments.output, arguments.seed, arguments.overwrite)
