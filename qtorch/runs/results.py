"""Writing a tested model's tables, metrics, facts and report to its run folder."""

import logging
import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from qtorch.nn.ablation import circuits_in
from qtorch.report.page import Section, render_page
from qtorch.report.style import Style, write_pdf
from qtorch.runs import run_folder
from qtorch.runs.building import ablation_of
from qtorch.runs.checkpoint import Trained
from qtorch.runs.config import subject
from qtorch.runs.planning import backends_in
from qtorch.runs.start import Job
from qtorch.runs.tables import write_table
from qtorch.tasks import Fit, Outcome, Task

log = logging.getLogger(__name__)

_MAX_DRAWN_CIRCUITS = 50  # A large Hamiltonian has hundreds of bases, which differ only in their last gates.
_ABLATIONS = {
    "frozen": "the circuits kept their initial weights",
    "separable": "the circuits have no entangling gates",
    "linear": "a linear map replaced each circuit",
}


def require_free_tables(job: Job, names: Iterable[str]) -> None:
    """Raise a FileExistsError if a table would replace a file that the folder held before the run."""
    for name in names:
        if Path(name).name != name or Path(name).suffix != ".csv":
            raise ValueError(f"A task's table needs a file name such as levels.csv, not {name!r}.")
        if name in job.start.tables_found and (job.folder / name).exists():
            raise run_folder.would_replace(job.folder / name)


def write_results(job: Job, trained: Trained, fit: Fit, outcome: Outcome) -> None:
    """Write everything but the checkpoint. The report comes last, and marks the run as finished."""
    (task, model, data), folder, choices = trained, job.folder, job.start.choices
    parameters = task.count_parameters(model)
    measured = {
        name: value if isinstance(value, int) else float(value) for name, value in outcome.metrics.items()
    }
    metrics = {**measured, **fit.validation, "parameters": parameters}
    ablation, sizes = ablation_of(job.settings), []
    # A solver such as ADAPT-VQE may simulate its circuit without a layer.
    if subject(job.settings) == "data" or circuits_in(model):
        inside = task.count_circuit_parameters(model)
        metrics |= {"parameters_in_circuits": inside, "parameters_outside_circuits": parameters - inside}
        sizes = [f"Parameters: {inside:,} inside circuits and {parameters - inside:,} outside"]
    generated, description = bool(getattr(data, "generated", False)), task.describe(data)
    model_name = choices.get("model") or type(model).__name__
    data_name = choices.get(subject(job.settings)) or type(data).__name__
    facts = {
        "model": model_name,
        "data": data_name,
        "backend": choices.get("backend"),
        "data_description": "\n".join(description),
        "generated": generated,
        "parameters": parameters,
        "train_seconds": fit.seconds,
        **_comparison_facts(task, outcome),
        **task.facts(data),
    }
    require_free_tables(job, outcome.tables)
    for name, table in outcome.tables.items():
        write_table(folder / name, table)
    if circuits := [each for backend in backends_in(model, data) for each in backend.device_circuits()]:
        drawings = dict.fromkeys(map(str, circuits[:_MAX_DRAWN_CIRCUITS]))
        run_folder.write_text(folder / run_folder.CIRCUITS, "\n\n".join(drawings) + "\n")
    run_folder.write_json(folder / run_folder.FACTS, facts)
    run_folder.write_json(folder / run_folder.METRICS, metrics)
    changes = [f"Ablation: {_ABLATIONS[ablation]}"] if ablation else []
    log.info("\n".join([*changes, *task.summary(metrics, generated), *outcome.findings]))
    shown = f"{model_name} ({ablation})" if ablation else model_name

    # The figures show the test set, which may be real though the model learnt from generated data.
    shows_generated = getattr(data, "test_generated", generated)
    subject_shown = f"generated {data_name}" if shows_generated else data_name
    if generated and not shows_generated:
        subject_shown += ", trained on a simulation"

    style = Style.read(job.settings.get("report"))
    with style.applied():
        sections = outcome.sections()
        for section in sections:
            style.finish(section.figure, "Generated data" if shows_generated else "")
        page = render_page(
            title=f"{task.title}: {shown} on {subject_shown}",
            notes=[*changes, *outcome.findings, *description, *sizes, f"Training took {fit.seconds:.1f} s"],
            metrics=metrics,
            sections=sections,
            config=(folder / run_folder.CONFIG).read_text(encoding="utf-8"),
        )
        if style.pdf:
            _write_figures(job, sections)
    run_folder.write_text(folder / run_folder.REPORT, page)


def _write_figures(job: Job, sections: Sequence[Section]) -> None:
    """Each is named after its title, with a number if the user or another figure has that name."""
    taken = set(job.start.tables_found)
    for section in sections:
        stem = re.sub(r"\W+", "_", section.title.lower()).strip("_")[:60] or "figure"
        endings = ("" if number == 1 else f"_{number}" for number in range(1, len(taken) + 2))
        name = next(name for end in endings if (name := f"{run_folder.FIGURES}/{stem}{end}.pdf") not in taken)
        taken.add(name)
        (job.folder / run_folder.FIGURES).mkdir(exist_ok=True)
        write_pdf(section.figure, job.folder / name)


def _comparison_facts(task: Task, outcome: Outcome) -> dict[str, object]:
    """What `compare` needs of the task, as plain values, since it imports no task from outside qtorch."""
    own = next(base for base in type(task).__mro__ if base.__module__.startswith("qtorch.tasks."))
    columns = map(str, outcome.tables.get(run_folder.PREDICTIONS, ()))
    return {
        "task": f"{own.__module__}.{own.__name__}",
        "headline": dict(task.headline),
        "digits": dict(task.digits),
        "objective": task.objective,
        "output_columns": [
            name for name in columns if any(fnmatchcase(name, mask) for mask in task.output_columns)
        ],
    }
