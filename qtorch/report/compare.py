"""A comparison of runs: one row for each group of seeds, with figures and what a reader must know."""

import difflib
import math
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from qtorch.report.compare_groups import (
    Estimate,
    Group,
    RunSummary,
    differing_keys,
    estimate,
    group_runs,
    partition,
    swept_settings,
)
from qtorch.report.compare_plots import sweep_figure
from qtorch.report.page import Section, render

_TRAINING_ONLY = re.compile(r"data\.(train_size|validation_\w+|batch_size)")


class Additions(NamedTuple):
    """What a task adds to a comparison. `figures` are keyed by file stem."""

    figures: dict[str, Section]
    notes: list[str]


class Comparison(NamedTuple):
    """`table` is text for readers; `numbers` has every metric in full. `figures` are keyed by file stem."""

    groups: list[Group]
    table: pd.DataFrame
    numbers: pd.DataFrame
    notes: list[str]
    figures: dict[str, Section]


def compare(
    runs: Sequence[RunSummary],
    metrics: Sequence[str] = (),
    against: Sequence[str] = (),
    additions: Iterable[Callable[[Sequence[Group], Sequence[str]], Additions]] = (),
) -> Comparison:
    """Compare `runs` on `metrics`, and plot the first of them `against` each of these settings.

    By default the metrics are the headline ones that the runs have, and the settings those that were swept.
    Each of `additions` is called with the groups and those settings.
    """
    groups, repeats = group_runs(runs)
    available = list(dict.fromkeys(name for run in runs for name in run.metrics))
    metrics = [_known(name, available, "metric", f"test/{name}") for name in metrics]
    labels = {name: label for run in runs for name, label in run.headline.items()}
    metrics = metrics or [name for name in labels if name in available] or available
    titles = {name: labels.get(name, name) for name in metrics}
    settings = {key for group in groups for key in group.settings}
    against = [_known(key, settings, "setting", f"{key}._target_") for key in against] or swept_settings(
        groups
    )
    added = [addition(groups, against) for addition in additions]
    figures = {stem: section for part in added for stem, section in part.figures.items()}
    figures |= {
        "against_" + re.sub(r"[^\w.]", "_", key): _sweep_section(groups, key, metrics[0], titles[metrics[0]])
        for key in against
    }
    notes = [*_notes(groups, repeats), *(note for part in added for note in part.notes)]
    return Comparison(groups, _table(groups, titles), _numbers(groups, available), notes, figures)


def with_error(value: Estimate, digits: int = 5) -> str:
    """`0.6671 ± 0.0023`: the error to two significant digits, and the mean to the same place.

    Without an error, the mean has `digits` significant digits.
    """
    mean, error = map(float, value)
    if math.isnan(mean):
        return "n/a"
    if not error > 1e-12 * abs(mean):  # One seed, or seeds that agree but for rounding.
        return f"{mean:.{digits}g} ± 0" if error >= 0 else f"{mean:.{digits}g}"
    if (size := max(abs(mean), error)) < 1e-4:
        power = math.floor(math.log10(size))
        return f"({with_error(Estimate(*(number / 10**power for number in value)))})e{power:03d}"
    decimals = max(0, 1 - math.floor(math.log10(float(f"{error:.1e}"))))
    return f"{mean:.{decimals}f} ± {error:.{decimals}f}"


def render_latex(comparison: Comparison) -> str:
    """A `tabular` for the booktabs package, with the notes as comments."""
    columns = "ll" + "r" * (comparison.table.shape[1] - 2)
    tabular = comparison.table.to_latex(index=False, escape=True, column_format=columns)
    comments = "".join(f"% {line}\n" for note in comparison.notes for line in note.splitlines())
    return comments + tabular.replace("±", r"$\pm$")


def render_html(comparison: Comparison) -> str:
    """The whole comparison as one HTML document."""
    return render("compare", **comparison._asdict(), keys=differing_keys(comparison.groups))


def _known(name: str, choices: Collection[str], kind: str, long_form: str) -> str:
    for candidate in (name, long_form):
        if candidate in choices:
            return candidate
    nearest = difflib.get_close_matches(name, choices, n=5, cutoff=0)
    raise ValueError(f"No run has the {kind} {name!r}. The nearest are {', '.join(nearest)}.")


def _costs(group: Group) -> tuple[Estimate, Estimate]:
    return estimate([run.parameters for run in group.runs]), estimate(
        [run.train_seconds for run in group.runs]
    )


def _table(groups: Sequence[Group], titles: Mapping[str, str]) -> pd.DataFrame:
    rows, subject = [], "System" if all(map(_has_system, groups)) else "Data"
    digits = {name: count for group in groups for name, count in group.runs[0].digits.items()}
    for group in groups:
        first, (parameters, seconds) = group.runs[0], _costs(group)
        rows.append(
            {
                "Model": group.label(),
                subject: f"{first.data} (generated)" if first.generated else first.data,
                "Seeds": str(len(group.runs)),
                **{
                    title: with_error(group.metric(name), digits.get(name, 5))
                    for name, title in titles.items()
                },
                "Parameters": with_error(parameters) if parameters.error > 0 else f"{first.parameters:,}",
                "Training (s)": with_error(seconds) if seconds.error > 0 else f"{first.train_seconds:.1f}",
            }
        )
    return pd.DataFrame(rows)


def _numbers(groups: Sequence[Group], metrics: Sequence[str]) -> pd.DataFrame:
    rows, shown = [], dict.fromkeys(key for group in groups for key in group.shown)
    for group in groups:
        first = group.runs[0]
        row = {"label": group.label(), "model": first.model, "data": first.data, "generated": first.generated}
        row |= {key: group.settings.get(key) for key in shown} | {"seeds": len(group.runs)}
        values = {name: group.metric(name) for name in metrics}
        for name, value in (
            values | dict(zip(("parameters", "train_seconds"), _costs(group), strict=True))
        ).items():
            row |= {name: float(value.mean), f"{name}_sem": float(value.error)}
        rows.append(row)
    return pd.DataFrame(rows)


def _notes(groups: Sequence[Group], repeats: Sequence[RunSummary]) -> list[str]:
    notes = ["Mean ± standard error over seeds."]
    if not all(map(_has_system, groups)):
        notes[0] += " The error leaves out that of the finite test set."
    if any(len(group.runs) == 1 for group in groups):
        notes.append("A row of one seed has no error. For several, train with: -m seed=0,1,2,3,4")
    if generated := dict.fromkeys(run.data for group in groups for run in group.runs if run.generated):
        notes.append(
            f"GENERATED data ({', '.join(generated)}): these are not results on an experiment's data."
        )
    notes += [f"Left out {run.folder}: an earlier run has the same settings and seed." for run in repeats]
    return notes + _test_set_notes(groups)


def _test_set_notes(groups: Sequence[Group]) -> list[str]:
    tested = [(group.label(), run) for group in groups for run in group.runs if run.test_set is not None]
    test_sets = partition(tested, lambda pair: (pair[1].data, pair[1].test_set)).values()
    if len(test_sets) > 1:
        users = ["; ".join(dict.fromkeys(label for label, _ in members)) for members in test_sets]
        listing = "".join(f"\n  Test set {number}: {names}" for number, names in enumerate(users, 1))
        return [f"WARNING: these runs were not all tested on the same data.{listing}"]
    # The same events can still be seen differently, as with and without pile-up.
    keys = [
        key for key in differing_keys(groups) if key.startswith("data.") and not _TRAINING_ONLY.fullmatch(key)
    ]
    if not keys:
        return []
    return [f"The test labels agree, but the inputs may not: the runs differ in {', '.join(keys)}."]


def _has_system(group: Group) -> bool:
    return any(key.startswith("system.") for key in group.settings)


def _sweep_section(groups: Sequence[Group], key: str, metric: str, title: str) -> Section:
    scored = [group for group in groups if np.isfinite(group.metric(metric).mean)]
    if not scored:
        raise ValueError(f"No row has {metric} for all its seeds. Choose another with --metric.")
    caption = "Bars are standard errors over seeds. A horizontal line is a model with no value on this axis."
    return Section(f"{title} against {key}", caption, sweep_figure(scored, key, metric, title))
