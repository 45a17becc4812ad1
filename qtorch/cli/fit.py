"""`qtorch train`: Hydra reads the arguments and launches the jobs, and each job is one run."""

import math
import shutil
import sys
import textwrap
import traceback
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import hydra
from hydra._internal.utils import get_args_parser  # Hydra has no public list of its options.
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf

from qtorch.cli.mistakes import explain, one_message, require_known_options
from qtorch.cli.settings_help import settings_help
from qtorch.runs import run_folder
from qtorch.runs.composition import options
from qtorch.runs.overrides import as_typed, key_of
from qtorch.runs.request import Request
from qtorch.runs.training import run_request
from qtorch.training.notices import quieten_lightning
from qtorch.training.placement import environment

__all__ = ["quieten_lightning"]

_HELP = """\
usage: qtorch train [GROUP=OPTION ...] [SETTING=VALUE ...] [-m] [--config-dir FOLDER]

Train a model and write a run folder. A model alone picks data that suits it, and runs offline.

  qtorch train model=qgnn
  qtorch train model=vqc_angle data=table data.path=FILE data.label=COLUMN
  qtorch train -m model=vqc_angle,dnn seed=0,1,2

options:
  -m, --multirun       one run for each combination of values that commas part
  --config-dir FOLDER  add your own config files
  hydra.run.dir=RUN    name the run folder
  --hydra-help         list Hydra's other options

groups:
{groups}

settings, for the groups chosen (see another model's with model=NAME --help):
{settings}"""

_failures: list[tuple[str, Exception]] = []


def run() -> None:
    """Train as `sys.argv` says."""
    parser = get_args_parser()
    with one_message():
        require_known_options(parser, sys.argv[1:])
        arguments = parser.parse_intermixed_args()
        overrides = list(map(as_typed, arguments.overrides))
    with one_message(overrides, arguments.config_dir, arguments.multirun):
        if arguments.help:
            width = shutil.get_terminal_size().columns - 4
            settings = textwrap.indent(settings_help(overrides, arguments.config_dir, width), "  ")
            print(_HELP.format(groups=listing(options(arguments.config_dir)), settings=settings), end="")
            return
        # Hydra takes the overrides only in one piece.
        sys.argv[1:] = [*overrides, *(word for word in sys.argv[1:] if word not in arguments.overrides)]
        _failures.clear()
        try:
            # The variable makes Hydra pass errors on to us, where it would print tracebacks of its own.
            with environment(HYDRA_FULL_ERROR="1"):
                _job()
        except Exception:
            if not _failures:  # Otherwise a sweeper has stumbled over the results of the failed runs.
                raise
        if _failures:
            raise ValueError(_summary(_failures)) from _failures[0][1]


def listing(groups: Mapping[str, Sequence[str]]) -> str:
    """A line with the options of each group, wrapped to the terminal."""
    width, indent = shutil.get_terminal_size().columns - 2, max(map(len, groups)) + 4
    return "\n".join(
        textwrap.fill(
            ", ".join(names), width, initial_indent=f"  {group}".ljust(indent), subsequent_indent=" " * indent
        )
        for group, names in groups.items()
    )


@hydra.main(config_path="pkg://qtorch.conf", config_name="train", version_base="1.3")
def _job(config: DictConfig) -> float:
    """One run. It returns its validation metric, for a sweeper that optimises."""
    job: Any = HydraConfig.get()
    request = Request(
        config,
        Path(job.runtime.output_dir),
        list(job.overrides.task),
        dict(job.runtime.choices),
        Path(job.runtime.cwd),
        "hydra.run.dir" in map(key_of, job.overrides.hydra),
        _job_cores(job.launcher),
    )
    try:
        if config.resume is not None and request.folder != Path.cwd():
            _remove_empty_folders(request)
        finished = run_request(request)
        return math.nan if finished is None else finished.objective
    except Exception as error:
        number = str(OmegaConf.select(job, "job.num", default=""))
        if number and job.runtime.choices["hydra/launcher"] != "basic":
            # Explained here: a launcher passes on only its first failure, without the cause or the traceback.
            print(_summary([(number, error)]), file=sys.stderr)
            raise ValueError(explain(error)) from error
        # Kept for the end. Hydra would add a message of its own, and report only a sweep's first failure.
        _failures.append((number, error))
        traceback.clear_frames(error.__traceback__)  # They hold the run's data.
        return math.nan
    finally:
        _remove_empty_folders(request)


def _job_cores(launcher: Mapping[str, Any]) -> int | None:
    """Each job's share of the machine, under a launcher that runs several at once."""
    if "n_jobs" in launcher:
        import joblib  # type: ignore[import-untyped]

        return max(1, joblib.cpu_count() // joblib.effective_n_jobs(launcher["n_jobs"]))
    # Submitit's local executor starts all the jobs at once.
    return (launcher["cpus_per_task"] or 1) if "cpus_per_task" in launcher else None


def _remove_empty_folders(request: Request) -> None:
    """Hydra makes a folder for every job, also for one that fails, resumes or is not the first process."""
    if request.folder != request.directory:
        runs = request.directory / "runs"
        for folder in (
            request.folder,
            *(above for above in request.folder.parents if above.is_relative_to(runs)),
        ):
            run_folder.remove_if_empty(folder)


def _summary(failures: Sequence[tuple[str, Exception]]) -> str:
    """Each distinct message once, with the numbers of the sweep's runs that gave it."""
    runs: dict[str, list[str]] = {}
    for number, error in failures:
        runs.setdefault(explain(error), []).extend([f"#{number}"] if number else [])
    return "\n".join(
        f"In run {', '.join(numbers)}: {text}" if numbers else text for text, numbers in runs.items()
    )
