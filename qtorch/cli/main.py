"""The command line. Each command imports its libraries only when it runs, so help comes quickly."""

import argparse
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import env_override
from hydra.errors import HydraException, InstantiationException
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from qtorch.cli import compare

_MISTAKES = (ValueError, OSError, FloatingPointError, HydraException, OmegaConfBaseException)


def main() -> None:
    """The `qtorch` script."""
    if sys.argv[1:2] == ["train"]:
        del sys.argv[1]  # Hydra reads the remaining arguments itself.
        train_command()
        return
    parser = _parser()
    # Argparse cannot place a list of positionals after an option.
    arguments, rest = parser.parse_known_args()
    if rest and (arguments.command != "predict" or any(each.startswith("-") for each in rest)):
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    logging.basicConfig(level=logging.INFO, format="%(message)s", stream=sys.stdout)
    with _short_errors():
        if arguments.command == "compare":
            compare.run(arguments)
            return
        from qtorch.cli.predict import predict

        options = (arguments.phi_sectors, arguments.trust, [*arguments.overrides, *rest])
        predict(arguments.run, arguments.input, arguments.output, *options)


def train_command() -> None:
    """`qtorch train` and `python train.py`."""
    # The variable makes Hydra pass errors on to us, where it would print tracebacks of its own.
    with _short_errors(), env_override({"HYDRA_FULL_ERROR": "1"}):
        _train()


@hydra.main(config_path="pkg://qtorch.conf", config_name="train", version_base="1.3")
def _train(config: DictConfig) -> None:
    from qtorch.cli.train import train

    runtime = HydraConfig.get().runtime
    train(config, Path(runtime.output_dir), runtime.choices)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="qtorch", description="Train and apply quantum circuit models.")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("train", help="train a model and write a run folder; see qtorch train --help")
    predict = commands.add_parser("predict", help="score new data with a trained model")
    predict.add_argument("run", type=Path, help="a run folder, or its model.ckpt")
    predict.add_argument("input", type=Path, help="data of the kind it was trained on; labels are not needed")
    predict.add_argument(
        "overrides", nargs="*", help="changes to the backend: backend=NAME backend.KEY=VALUE"
    )
    predict.add_argument("--output", type=Path, required=True, help="the CSV file to write")
    predict.add_argument(
        "--phi-sectors", type=int, help="number of φ sectors, if not the same as in training"
    )
    predict.add_argument(
        "--trust", action="store_true", help="let the checkpoint import and run code from outside qtorch"
    )
    compare.add_arguments(
        commands.add_parser("compare", help="set runs side by side, with errors over seeds")
    )
    return parser


@contextmanager
def _short_errors() -> Iterator[None]:
    """Turn a user's mistake into one message and exit status 1. HYDRA_FULL_ERROR=1 keeps the traceback."""
    try:
        yield
    except _MISTAKES as error:
        if os.environ.get("HYDRA_FULL_ERROR") == "1":
            raise
        # Hydra wraps what a constructor says in a long message of its own.
        cause = error.__cause__ if isinstance(error, InstantiationException) else None
        sys.exit(f"Error: {cause if isinstance(cause, ValueError | ModuleNotFoundError) else error}")
    except KeyboardInterrupt:
        sys.exit("Interrupted.")
