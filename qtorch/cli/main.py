"""The command line. Each command imports its libraries only when it runs, so help comes quickly."""

import argparse
import atexit
import gc
import logging
import sys

from qtorch.checks import suggestion
from qtorch.cli import checkpoint, compare, export, fit, sample, simulate
from qtorch.cli.mistakes import one_message, require_known_options
from qtorch.runs.composition import MAIN_GROUPS, options

# Each of these modules has `add_arguments(parser)` and `run(arguments)`.
_COMMANDS = {
    "predict": (checkpoint, "score new data with a trained model"),
    "sample": (sample, "generate events with a trained generator"),
    "export": (export, "write a trained model as an ONNX file"),
    "compare": (compare, "set runs side by side, with errors over seeds"),
    "simulate": (simulate, "write generated events in TrackML's format"),
}


def main() -> None:
    """The `qtorch` script."""
    first = sys.argv[1] if len(sys.argv) > 1 else "--help"
    if first == "train" or "=" in first:
        if first == "train":
            del sys.argv[1]  # Hydra reads the remaining arguments itself.
        train_command()
        return
    _set_up_process()
    parser, commands = parsers()
    with one_message():
        if not first.startswith("-") and first not in commands:
            near = suggestion(first, list(commands))
            raise ValueError(f"There is no command {first!r}.{near} The commands are {', '.join(commands)}.")
        if first not in commands:
            parser.parse_args(sys.argv[1:] or [first])  # It prints the help or an error, and exits.
        require_known_options(commands[first], sys.argv[2:])
        arguments = commands[first].parse_intermixed_args(sys.argv[2:])
        logging.basicConfig(level=logging.INFO, format="%(message)s", stream=sys.stdout)
        _COMMANDS[first][0].run(arguments)


def train_command() -> None:
    """`qtorch train` and `python train.py`."""
    _set_up_process()
    fit.run()


def parsers() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    """The parser of the whole command line, and that of each command."""
    groups = {group: names for group, names in options().items() if group in MAIN_GROUPS}
    parser = argparse.ArgumentParser(
        prog="qtorch",
        description="Train and apply quantum circuit models.",
        epilog=f"choices, as in qtorch train model=qgnn:\n{fit.listing(groups)}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("train", help="train a model and write a run folder; see qtorch train --help")
    for name, (module, purpose) in _COMMANDS.items():
        module.add_arguments(commands.add_parser(name, help=purpose))
    return parser, commands.choices


def _set_up_process() -> None:
    # Full collections walk all our libraries' objects, which costs seconds at import and at exit.
    gc.set_threshold(gc.get_threshold()[0], 20, 100)
    atexit.register(gc.freeze)
    # On a new machine, matplotlib would open the output with the news of its font cache.
    logging.getLogger("matplotlib.font_manager").setLevel(logging.ERROR)
