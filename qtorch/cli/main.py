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

_MISTAKES = (ValueError, OSError, FloatingPointError, HydraException, OmegaConfBaseException)


def main() -> None:
    """The `qtorch` script."""
    if sys.argv[1:2] == ["train"]:
        del sys.argv[1]  # Hydra reads the remaining arguments itself.
        train_command()
        return
    arguments = _parser().parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s", stream=sys.stdout)
    with _short_errors():
        from qtorch.cli.predict import predict

        predict(arguments.run, arguments.input, arguments.output, arguments.phi_sectors, arguments.trust)


def train_command() -> None:
    """`qtorch train` and `python train.py`."""
    # The variable makes Hydra pass errors on to us, where it would print tracebacks of its own.
    with _short_errors(), env_override({"HYDRA_FULL_ERROR": "1"}):
        _train()


@hydra.main(config_path="pkg://qtorch.conf", config_name="train", version_base="1.3")
def _train(config: DictConfig) -> None:
    from qtorch.cli.train import train

    train(config, Path(HydraConfig.get().runtime.output_dir))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="qtorch", description="Train and apply quantum circuit models.")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("train", help="train a model and write a run folder; see qtorch train --help")
    predict = commands.add_parser("predict", help="score new data with a trained model")
    predict.add_argument("run", type=Path, help="a run folder, or its model.ckpt")
    predict.add_argument("input", type=Path, help="a hit graph or a folder of them; labels are not needed")
    predict.add_argument("--output", type=Path, required=True, help="the CSV file to write")
    predict.add_argument(
        "--phi-sectors", type=int, help="number of φ sectors, if not the same as in training"
    )
    predict.add_argument(
        "--trust", action="store_true", help="let the checkpoint import and run code from outside qtorch"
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
        wrapped = isinstance(error, InstantiationException) and isinstance(error.__cause__, ValueError)
        sys.exit(f"Error: {error.__cause__ if wrapped else error}")
    except KeyboardInterrupt:
        sys.exit("Interrupted.")
