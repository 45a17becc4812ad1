"""One clear message for whatever stops a command."""

import argparse
import os
import re
import sys
import sysconfig
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import yaml
from hydra.errors import HydraException
from omegaconf.errors import OmegaConfBaseException

from qtorch.checks import suggestion
from qtorch.runs import composition

_MISTAKES = (ValueError, OSError, ImportError, FloatingPointError, yaml.YAMLError)
_LIBRARIES = (
    composition.CONF.parent,
    *(Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")),
)


@contextmanager
def one_message(
    overrides: Sequence[str] = (), config_dir: str | None = None, multirun: bool = False
) -> Iterator[None]:
    """Turn an error into one message and exit status 1. HYDRA_FULL_ERROR=1 keeps the traceback."""
    try:
        yield
    except Exception as error:
        if os.environ.get("HYDRA_FULL_ERROR") == "1":
            raise
        if isinstance(error, HydraException):
            sys.exit(f"Error: {composition.explain(error, overrides, config_dir, multirun)}")
        sys.exit(f"Error: {explain(error)}")
    except KeyboardInterrupt as interrupt:
        sys.exit(f"Interrupted. {interrupt}".strip())


def explain(error: BaseException) -> str:
    """What to tell the user. An error that is no plain mistake also says where it arose."""
    if isinstance(error, HydraException | OmegaConfBaseException):
        return composition.explain(error)
    text = str(error).strip()
    if isinstance(error, _MISTAKES) and text:
        return text
    if isinstance(error, MemoryError):
        return "There is not enough memory. Use a smaller model, a smaller batch or fewer examples."
    action = getattr(error, "__notes__", [type(error).__name__])[0]
    return f"{action}{_own_line(error)}: {text.rstrip('.!')}. HYDRA_FULL_ERROR=1 shows the traceback."


def require_known_options(parser: argparse.ArgumentParser, arguments: Sequence[str]) -> None:
    """Raise a ValueError that suggests the nearest option, or the setting that the user means."""
    known = ["--help", *re.findall(r"--[\w-]+", parser.format_usage())]
    for option in (word.partition("=")[0] for word in arguments if word.startswith("--")):
        if not any(name.startswith(option) for name in known):
            is_setting = "." in option or option[2:] in ("seed", "resume", *composition.options())
            near = (
                f" Settings take no dashes: {option[2:]}=VALUE." if is_setting else suggestion(option, known)
            )
            raise ValueError(f"There is no option {option}.{near or ' See --help.'}")


def _own_line(error: BaseException) -> str:
    """Where the error left the user's own code, if it came through any."""
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if Path(frame.filename).is_file() and not any(map(Path(frame.filename).is_relative_to, _LIBRARIES))
    ]
    return f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
