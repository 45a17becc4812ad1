"""The commands on a saved run."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from qtorch.runs.run import Run


def load_run(run: str | Path, trust: bool = False, overrides: Sequence[str] = ()) -> tuple[Any, Any]:
    """The trained model in a run folder or checkpoint file, and the data module that prepares its input.

    The arguments are those of `qtorch.Run`, and the result is its `model` and `data`.
    """
    opened = Run(run, trust, overrides)
    return opened.model, opened.data


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `qtorch predict`."""
    parser.add_argument("run", type=Path, help="a run folder, or its model.ckpt")
    parser.add_argument("input", type=Path, help="data of the kind it was trained on; labels are not needed")
    parser.add_argument(
        "overrides",
        nargs="*",
        default=[],
        help="another backend (backend=NAME backend.KEY=VALUE), or the input's format "
        "(such as data.encoding, data.header or data.tree)",
    )
    parser.add_argument("--output", type=Path, required=True, help="the CSV, Parquet or ROOT file to write")
    parser.add_argument("--overwrite", action="store_true", help="replace the output, whatever it holds")
    parser.add_argument("--phi-sectors", type=int, help="short for data.phi_sectors=N, of hit graphs")
    parser.add_argument(
        "--trust", action="store_true", help="let the checkpoint import and run code from outside qtorch"
    )


def run(arguments: argparse.Namespace) -> None:
    """Score the input, and write the predictions."""
    sectors = [] if arguments.phi_sectors is None else [f"data.phi_sectors={arguments.phi_sectors}"]
    opened = Run(arguments.run, arguments.trust, [*arguments.overrides, *sectors])
    opened.predict(arguments.input, arguments.output, arguments.overwrite)
