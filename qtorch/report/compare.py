"""A comparison of runs: one row for each group of seeds, with figures and what a reader must know."""

import difflib
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from qtorch.report.compare_errors import bootstrap_error, is_clipped, paired_differences, with_total_error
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
from qtorch.report.latex import latex_table
from qtorch.report.numbers import with_error
from qtorch.report.page import Section, render
from qtorch.report.style import Style, renamed

_TRAINING_ONLY = re.compile(r"data\.(train_size|validation_\w+|batch_size)")
_FOOTED = ("Data", "System", "Seeds")
_MOST_PAIRS = 10
_IN_CIRCUITS = "parameters_in_circuits"
_PLAIN_STYLE = Style()


class Additions(NamedTuple):
    """What a task adds to a comparison. `figures` are keyed by file stem."""

    figures: dict[str, Section]
    notes: list[str]


class Comparison(NamedTuple):
    """`table` is text for readers; `numbers` has every metric in full. `figures` are keyed by file stem.

    `difference_table` and `differences` are the same for the pairs of rows that share a test set.
    """

    groups: list[Group]
    table: pd.DataFrame
    numbers: pd.DataFrame
    notes: list[str]
    figures: dict[str, Section]
    difference_table: pd.DataFrame
    differences: pd.DataFrame


def compare(
    runs: Sequence[RunSummary],
    metrics: Sequence[str] = (),
    against: Sequence[str] = (),
    additions: Iterable[Callable[[Sequence[Group], Sequence[str]], Additions]] = (),
    style: Style = _PLAIN_STYLE,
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
    titles = {name: renamed(labels.get(name, name)) for name in metrics}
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
    generated = [run.generated for run in runs]
    # On the figure itself, so that the words travel with it into a talk or a paper.
    origin = "Generated data" if all(generated) else "Partly generated data" if any(generated) else ""
    for section in figures.values():
        style.finish(section.figure, origin)
    notes = [*_notes(groups, repeats, titles), *(note for part in added for note in part.notes)]
    tables, differences = (
        (_table(groups, titles), _numbers(groups, available)),
        paired_differences(groups, metrics),
    )
    return Comparison(groups, *tables, notes, figures, _difference_table(differences, titles), differences)


def render_latex(comparison: Comparison, table: pd.DataFrame) -> str:
    """One of the comparison's tables for the booktabs package, with the notes as comments.

    The data and the seeds go in a line below it, where all rows have the same.
    """
    shared = {name: table[name].iloc[0] for name in _FOOTED if name in table and table[name].nunique() == 1}
    # Where the data differs, each row's label names it.
    dropped = [name for name in _FOOTED if name in shared or (name in table and name != "Seeds")]
    footer = " ".join(f"{name}: {value}." for name, value in shared.items())
    if not shared.keys() & {"Data", "System"} and any(group.runs[0].generated for group in comparison.groups):
        footer += " With generated data."
    comments = "".join(f"% {line}\n" for note in comparison.notes for line in note.splitlines())
    return comments + latex_table(table.drop(columns=dropped), footer)


def render_html(comparison: Comparison) -> str:
    """The whole comparison as one HTML document."""
    return render("compare", **comparison._asdict(), keys=differing_keys(comparison.groups))


def _known(name: str, choices: Collection[str], kind: str, long_form: str) -> str:
    for candidate in (name, long_form):
        if candidate in choices:
            return candidate
    nearest = difflib.get_close_matches(name, choices, n=5, cutoff=0)
    raise ValueError(f"No run has the {kind} {name!r}. The nearest are {', '.join(nearest)}.")


def _text(value: Estimate, digits: int = 5) -> str:
    return with_error(float(value.mean), float(value.error), digits)


def _difference_table(differences: pd.DataFrame, titles: Mapping[str, str]) -> pd.DataFrame:
    """Of many pairs, each row is set only against the first that shares its test set."""
    pairs = differences[["model", "minus"]].drop_duplicates()
    shown = differences.merge(pairs.drop_duplicates("model") if len(pairs) > _MOST_PAIRS else pairs)
    rows: dict[str, dict[str, str]] = {}
    for each in shown.itertuples():
        cells = rows.setdefault(f"{renamed(each.model)} − {renamed(each.minus)}", {})
        cells[titles[each.metric]] = with_error(each.difference, each.total_error)
    return pd.DataFrame.from_dict(rows, orient="index").fillna("n/a").reset_index(names="Paired difference")


def _costs(group: Group) -> tuple[Estimate, Estimate]:
    return estimate([run.parameters for run in group.runs]), estimate(
        [run.train_seconds for run in group.runs]
    )


def _in_circuits(group: Group) -> str:
    count = group.metric(_IN_CIRCUITS).mean
    return f"{count:,.0f}" if np.isfinite(count) else "n/a"


def _table(groups: Sequence[Group], titles: Mapping[str, str]) -> pd.DataFrame:
    rows, subject = [], "System" if all(map(_has_system, groups)) else "Data"
    digits = {name: count for group in groups for name, count in group.runs[0].digits.items()}
    has_circuits = any(group.metric(_IN_CIRCUITS).mean > 0 for group in groups)
    for group in groups:
        first, (parameters, seconds) = group.runs[0], _costs(group)
        rows.append(
            {
                "Model": renamed(group.label()),
                subject: f"{first.data} (generated)" if first.generated else first.data,
                "Seeds": str(len(group.runs)),
                **{
                    title: "clipped"
                    if is_clipped(group, name)
                    else _text(with_total_error(group, name), digits.get(name, 5))
                    for name, title in titles.items()
                },
                "Parameters": _text(parameters) if parameters.error > 0 else f"{first.parameters:,}",
                **({"In circuits": _in_circuits(group)} if has_circuits else {}),
                "Training (s)": _text(seconds) if seconds.error > 0 else f"{first.train_seconds:.1f}",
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
            if np.isfinite(error := bootstrap_error(group, name)):
                total = float(with_total_error(group, name).error)
                row |= {f"{name}_bootstrap": error, f"{name}_total_error": total}
        rows.append(row)
    return pd.DataFrame(rows)


def _notes(groups: Sequence[Group], repeats: Sequence[RunSummary], titles: Mapping[str, str]) -> list[str]:
    notes = ["Mean ± standard error over seeds."]
    resampled = [
        name for name in titles if any(np.isfinite(bootstrap_error(group, name)) for group in groups)
    ]
    if resampled:
        names = ", ".join(titles[name] for name in resampled)
        notes[0] += f" That of the finite test set (bootstrap) is added in quadrature for: {names}."
    elif not all(map(_has_system, groups)):
        notes[0] += " The error leaves out that of the finite test set."
    if any(len(group.runs) == 1 for group in groups):
        notes.append(
            "A row of one seed has no error from training. For several, train with: -m seed=0,1,2,3,4"
        )
    if any(is_clipped(group, name) for group in groups for name in titles):
        notes.append("WARNING: negative weights push a clipped rate outside [0, 1], so it is no measurement.")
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
    caption = "Bars are the table's errors. A horizontal line is a model with no value on this axis."
    return Section(f"{title} against {key}", caption, sweep_figure(scored, key, metric, title))
