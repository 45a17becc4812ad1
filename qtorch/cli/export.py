"""The command that writes a trained model as an ONNX file."""

import argparse
from pathlib import Path

from qtorch.runs.run import Run


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `qtorch export`."""
    parser.add_argument("run", type=Path, help="a run folder, or its model.ckpt")
    parser.add_argument("output", type=Path, help="the .onnx file to write")
    parser.add_argument(
        "overrides",
        nargs="*",
        default=[],
        help="backend=native exports the exact circuit of a run that had shots or noise",
    )
    parser.add_argument("--overwrite", action="store_true", help="replace the output, whatever it holds")
    parser.add_argument(
        "--trust", action="store_true", help="let the checkpoint import and run code from outside qtorch"
    )


def run(arguments: argparse.Namespace) -> None:
    """Write the file."""
    Run(arguments.run, arguments.trust, arguments.overrides).export(arguments.output, arguments.overwrite)
