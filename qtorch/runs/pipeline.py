"""From a run's settings to a trained model, in one process or in several."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from lightning.pytorch.loggers import CSVLogger, Logger, TensorBoardLogger, WandbLogger
from omegaconf import OmegaConf

from qtorch import backends
from qtorch.nn import QuantumLayer
from qtorch.report.style import Style
from qtorch.runs import building, given, planning, run_folder
from qtorch.runs.checkpoint import ConfigInCheckpoints, Trained, read_plain, save_checkpoint
from qtorch.runs.config import Settings, subject
from qtorch.runs.inputs import digests, located
from qtorch.runs.overrides import group_of
from qtorch.runs.results import require_free_tables, write_results
from qtorch.runs.start import Job
from qtorch.runs.validation import require_types
from qtorch.training.ablation import complete_ablation
from qtorch.training.checkpointing import START_AGAIN, Checkpointer, LoggedRows
from qtorch.training.fit import FitOptions, require_finite_values
from qtorch.training.notices import quieten_lightning
from qtorch.training.placement import Placement, limited_threads, thread_share
from qtorch.training.processes import connected, lay_out
from qtorch.training.randomness import seeded
from qtorch.training.spawning import spawn

log = logging.getLogger(__name__)

_LOGGER_EXTRAS = {TensorBoardLogger: "tensorboard", WandbLogger: "wandb"}


def run_job(job: Job, launched: Placement | None, job_cores: int | None = None) -> Trained:
    """Train, test and write the results. `launched` is any place that torchrun or srun gave this process."""
    with _quietly():
        placement, trainer = lay_out(job.settings["trainer"], launched)
    threads = job.start.threads or thread_share(placement.per_node, bool(launched), job_cores)
    job = job._replace(
        settings=job.settings | {"trainer": trainer}, start=job.start._replace(threads=threads)
    )
    if placement.rank == 0:
        job.start.write(job.folder)
    building.import_targets(job.settings, job.directory)
    require_types(job.settings, job.overrides)
    if placement.world == 1:
        chosen = building.construct(job.settings["backend"])
        used = planning.backends_in(chosen, *job.objects.values())
        with planning.planned(used, partial(_rehearse, job, placement)):
            return _run_process(job, placement)
    if launched:
        return _run_process(job, placement)
    with _quietly(), limited_threads(threads):
        # Building once here finds any mistake early, and fills the caches that the processes then share.
        with seeded(job.settings["seed"]):
            trained, _, _ = _prepare(job, placement)
        spawn(partial(_run_process, job), placement.world)
    trained.model.load_state_dict(read_plain(job.folder / run_folder.CHECKPOINT)["state_dict"])
    return trained._replace(model=trained.model.eval())


def _run_process(job: Job, placement: Placement, store: Path | None = None) -> Trained:
    """Train as one of the run's processes. The first goes on to test the model and write the results."""
    if placement.rank:
        logging.getLogger("qtorch").setLevel(logging.ERROR)
    with _quietly(), limited_threads(job.start.threads or 1), ExitStack() as stack:
        with connected(placement, job.settings["trainer"], store):
            stack.enter_context(seeded(job.settings["seed"]))
            trained, settings, inputs = _prepare(job, placement)
            task, model, data = trained
            options = _fit_options(job.folder, settings, placement)
            if placement.rank:
                task.fit(model, data, options)
                return trained
            log.info("\n".join(task.describe(data)))
            _warn_of_idle_overrides(job, model)
            run_folder.write_text(job.folder / run_folder.CONFIG, OmegaConf.to_yaml(settings))
            checkpointer = _checkpointer(job.folder / run_folder.PROGRESS, inputs)
            logger = stack.enter_context(_experiment_logger(settings, job.folder))
            fit = task.fit(model, data, options._replace(logger=logger, checkpointer=checkpointer))

        save_checkpoint(
            job.folder / run_folder.CHECKPOINT, model, data, settings, _kept_objects(job, trained)
        )
        outcome = task.test(model, data, fit)
        require_finite_values(outcome.metrics, "in the test")
        if isinstance(logger, Logger):
            logger.log_metrics(outcome.metrics, int(fit.epochs[-1]["step"]) if fit.epochs else 0)
            logger.finalize("success")
        write_results(job, trained, fit, outcome)
    return trained._replace(model=model.eval())


def _rehearse(job: Job, placement: Placement) -> None:
    """Run every circuit that `_run_process` will, from any saved progress on, and write nothing."""
    job = job._replace(objects=planning.understudies(job.objects))
    with _quietly(), limited_threads(job.start.threads or 1), seeded(job.settings["seed"]):
        (task, model, data), settings, inputs = _prepare(job, placement)
        options = planning.without_output(_fit_options(job.folder, settings, placement))
        checkpointer = _checkpointer(job.folder / run_folder.PROGRESS, inputs, saves=False)
        logger = LoggedRows() if settings["logger"] else False
        task.test(
            model, data, task.fit(model, data, options._replace(logger=logger, checkpointer=checkpointer))
        )


def _prepare(job: Job, placement: Placement) -> tuple[Trained, Settings, dict[str, str]]:
    """The untrained model with its task and data, the completed settings, and the data files' digests."""
    settings, group = job.settings, subject(job.settings)
    building.import_targets(settings, job.directory)
    task = building.configured_task(settings, job.objects)
    require_free_tables(job, task.tables)
    Style.read(settings.get("report"))
    ablation = building.ablation_of(settings)

    # The saved paths stay as they were typed.
    found = located(settings, task.path_settings, Path(job.start.directory), job.folder)
    data = job.objects[group] if group in job.objects else building.build_data(found)
    if placement.world > 1:
        _require_unbilled(data)
    files = [] if group in job.objects else task.locate(data, Path(job.start.directory))
    task.setup(data)
    if "model" in job.objects:
        model = building.given_model(task, settings, data, job.objects["model"])
    else:
        settings = building.with_input_sizes(settings, data)
        model = building.build_model(task, settings, data, partial(building.construct, settings["optimizer"]))
    if ablation:
        complete_ablation(model, ablation, data)
    trained = Trained(task, model, data)
    if placement.world > 1:
        _require_distributable(trained)
    settings = settings | {"trainer": building.complete_trainer(task, model, settings)}
    return trained, settings, digests(found, task.path_settings, files)


def _fit_options(folder: Path, settings: Settings, placement: Placement) -> FitOptions:
    arguments = {"default_root_dir": folder} | building.trainer_arguments(settings["trainer"])
    trainer_class = resolve_name(settings["trainer"]["_target_"])
    options = FitOptions(arguments, placement=placement, trainer_class=trainer_class)
    return options.with_callbacks(ConfigInCheckpoints(settings))


def _kept_objects(job: Job, trained: Trained) -> bytes | None:
    if not job.objects:
        return None
    group = subject(job.settings)
    kept = {
        name: job.objects[name] if name == "model" else trained.task.without_examples(trained.data)
        for name in job.objects
    }
    if getattr(kept.get(group), "trainer", None) is not None:
        kept[group].trainer = None  # Lightning leaves a link to the trainer, and so to all its data.
    return given.pickled(kept)


def _warn_of_idle_overrides(job: Job, model: Any) -> None:
    groups = getattr(model, "unused_groups", ())
    if idle := [override for override in job.overrides if group_of(override) in groups]:
        log.warning(
            "%s takes its own steps, so these have no effect: %s", type(model).__name__, " ".join(idle)
        )
    has_circuit = any(isinstance(module, QuantumLayer) for module in model.modules())
    uses_backend = has_circuit or subject(job.settings) == "system" or "backend" in job.settings["data"]
    if not uses_backend and any(
        group_of(line) == "backend" and line != "backend=native" for line in job.overrides
    ):
        log.warning("This model has no circuit, so the backend has no effect.")


def _checkpointer(path: Path, inputs: dict[str, str], saves: bool = True) -> Checkpointer:
    try:
        return Checkpointer(path if saves else None, read_plain(path) if path.exists() else None, inputs)
    except ValueError as error:
        raise ValueError(f"{error} {START_AGAIN}") from error


def _require_distributable(trained: Trained) -> None:
    task, model, data = trained
    task.require_distributable(model, data)
    for module in model.modules():
        _require_unbilled(module)


def _require_unbilled(part: object) -> None:
    backend = getattr(part, "backend", None)
    if isinstance(backend, backends.Backend) and backend.capabilities.cost == "billed":
        raise ValueError("Paid hardware cannot run distributed: each process would spend the budget.")


@contextmanager
def _quietly() -> Iterator[None]:
    with warnings.catch_warnings():
        quieten_lightning()
        yield


@contextmanager
def _experiment_logger(settings: Settings, folder: Path) -> Iterator[Logger | bool]:
    if not settings["logger"]:
        yield False
        return
    try:
        logger = building.construct(settings["logger"], save_dir=str(folder))
    except ModuleNotFoundError as error:
        if (extra := _LOGGER_EXTRAS.get(resolve_name(settings["logger"]["_target_"]))) is None:
            raise
        raise ModuleNotFoundError(
            f"This needs {extra}. Install it with the extra qtorch-hep[{extra}]."
        ) from error
    if isinstance(logger, CSVLogger | TensorBoardLogger):
        run_folder.clear_logs(Path(logger.log_dir))  # A resumed run writes them again.
    try:
        logger.log_hyperparams(settings)
        yield logger
    finally:
        if isinstance(logger, WandbLogger):
            logger.experiment.finish()  # Or the next run of a sweep would continue this one.
