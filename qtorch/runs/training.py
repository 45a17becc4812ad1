"""Starting or resuming a run. Its config is saved before the heavy imports, so any stop can be resumed."""

import logging
import os
import pickle
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from qtorch.files import atomic_write
from qtorch.runs import run_folder
from qtorch.runs.composition import explain
from qtorch.runs.config import Settings, object_groups
from qtorch.runs.request import Request, python_request
from qtorch.runs.run import Run
from qtorch.runs.start import Job, Start
from qtorch.training.placement import Placement, launched_placement

log = logging.getLogger(__name__)

_COMMAND_KEYS = ("resume", "trust", "threads")  # They belong to one command, and are not saved.


def train(
    *overrides: str,
    folder: str | Path | None = None,
    model: Any = None,
    data: Any = None,
    config_dir: str | Path | None = None,
) -> Run:
    """Train and test a model, write its run folder, and return the `Run`. This is what `qtorch train` does.

    Under torchrun or srun, the first process writes the results, and the others return None.

    Args:
        overrides: Settings as on the command line, such as "model=vqc_angle" or "resume=RUN".
        folder: The run folder. By default it is runs/MODEL/TIME.
        model: A module in place of the config's, with its own optimiser and backend. It is trained in place.
        data: A data module or system in place of the config's. Or a DataFrame, which is read as `data=table`
            reads a file. Or arrays (inputs, labels) or (inputs, labels, weights).
        config_dir: A folder of your own config files.
    """
    return cast(Run, run_request(python_request(overrides, folder, config_dir, model, data)))


def run_request(request: Request) -> Run | None:
    """Start or resume the run that `request` describes. Of several processes, only the first returns it."""
    config, folder = request.config, request.folder
    if not isinstance(config.trust, bool):
        raise ValueError(f"trust must be true or false, not {config.trust!r}.")
    if config.threads is not None and not (isinstance(config.threads, int) and config.threads > 0):
        raise ValueError(f"threads must be a whole number above zero, not {config.threads!r}.")
    if config.resume is not None:
        resumed = (request.directory / Path(str(config.resume)).expanduser()).resolve()
        if request.folder_is_named and folder.resolve() != resumed:
            raise ValueError(f"A run resumes in its own folder, so {folder} conflicts with resume={resumed}.")
        if request.objects or request.examples is not None:
            raise ValueError(
                "A run resumes with the model and the data that it saved, so give only resume=RUN."
            )
        return _resume(request._replace(folder=resumed))
    # SLURM and torchrun repeat the command of a job that they restart.
    restarts = (os.environ.get(f"{name}_RESTART_COUNT", "0") for name in ("SLURM", "TORCHELASTIC"))
    if set(restarts) != {"0"} and (folder / run_folder.CONFIG).exists():
        return _resume(request)
    return _begin(request)


def _begin(request: Request) -> Run | None:
    try:
        resolved = cast(Settings, OmegaConf.to_container(request.config, resolve=True, throw_on_missing=True))
    except OmegaConfBaseException as error:
        raise ValueError(explain(error)) from None
    folder, settings = request.folder, {key: resolved[key] for key in resolved if key not in _COMMAND_KEYS}
    if not isinstance(settings["seed"], int):
        raise ValueError(f"seed must be a whole number, not {settings['seed']!r}.")
    launched = launched_placement(settings["trainer"])
    if launched and launched.world > 1 and request.examples is not None:
        raise ValueError("Under torchrun or srun, give the data as a file that every process can read.")
    start = Start(dict(request.choices), str(request.directory), request.config.threads)
    if launched and launched.rank:
        return _run(request, settings, start, launched)
    with _saying_how_to_resume(folder), run_folder.claim(folder):
        start = start._replace(tables_found=run_folder.replaceable_files(folder))
        start.write(folder)
        _save_given(request)
        run_folder.write_text(folder / run_folder.CONFIG, OmegaConf.to_yaml(settings))
        return _run(request, settings, start, launched)


def _resume(request: Request) -> Run | None:
    from qtorch.runs.resume import require_unchanged, saved_settings

    folder, config = request.folder, request.config
    if run_folder.is_finished(folder):
        require_unchanged(folder, config, request.overrides)
        log.info("The run in %s has already finished.", folder)
        if (folder / run_folder.START).exists():  # It was killed in its last moment.
            run_folder.finish(folder)
        return Run(folder, config.trust)
    if not (folder / run_folder.START).is_file():
        raise FileNotFoundError(f"{folder} holds no run to resume. Name the folder that has its config.yaml.")
    if not (folder / run_folder.CONFIG).is_file():
        raise FileNotFoundError(f"The run in {folder} stopped before it saved its settings. Start it again.")

    start = Start.read(folder)
    start = start._replace(threads=config.threads or start.threads)
    settings = saved_settings(folder, start, config, request.overrides)
    if object_groups(settings):
        request = request._replace(objects=_saved_objects(request, settings))
    launched = launched_placement(settings["trainer"])
    if launched and launched.rank:
        return _run(request, settings, start, launched)
    with run_folder.locked(folder), _saying_how_to_resume(folder):
        if run_folder.is_finished(folder):  # Another process has finished it meanwhile.
            return _resume(request)
        return _run(request, settings, start, launched)


def _run(request: Request, settings: Settings, start: Start, launched: Placement | None) -> Run | None:
    from qtorch.runs.pipeline import run_job

    job = Job(request.folder, settings, start, request.overrides, request.directory, request.objects)
    trained = run_job(job, launched, request.job_cores)
    if launched and launched.rank:
        return None
    run_folder.finish(request.folder)
    log.info("Report: %s", request.folder / run_folder.REPORT)
    run = Run(request.folder, trust=True)  # Its code has just run, or has been checked.
    if "model" in request.objects:
        run.trained = trained
    return run


def _save_given(request: Request) -> None:
    """Keep what the caller gave in memory until the run has finished, so that it can resume."""
    if request.examples is None and not request.objects:
        return
    from qtorch.runs import given

    if request.examples is not None:
        given.save_examples(request.examples, request.folder)
    if request.objects and (content := given.pickled(request.objects)):
        with atomic_write(request.folder / run_folder.GIVEN_OBJECTS) as temporary:
            temporary.write_bytes(content)


def _saved_objects(request: Request, settings: Settings) -> dict[str, Any]:
    """Those of a stopped run, which `saved_settings` lets through only with trust."""
    from qtorch.runs.building import import_targets

    if not (path := request.folder / run_folder.GIVEN_OBJECTS).exists():
        raise FileNotFoundError(f"The run in {request.folder} could not save its objects. Start it again.")
    import_targets(settings, request.directory)
    return pickle.loads(path.read_bytes())


@contextmanager
def _saying_how_to_resume(folder: Path) -> Iterator[None]:
    try:
        yield
    except (KeyboardInterrupt, OSError) as error:
        if not isinstance(error, FileExistsError) and (folder / run_folder.START).exists():
            log.warning("To continue this run: qtorch train resume=%s", shlex.quote(str(folder)))
        raise
