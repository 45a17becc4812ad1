"""Sorting runs into groups that differ only in their seeds, and finding what tells the groups apart."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)

_SEED = re.compile(r"(.*[._])?seed")
_WITHOUT_EFFECT = re.compile(
    r"(trainer\.)?logger\b.*|report\b.*|trainer\.(default_root_dir|enable_.*|log_every_n_steps)"
)
_SUBJECT = re.compile(r"(data|system)\.(?!batch_size$).*")
_TARGET = "._target_"


@dataclass(frozen=True)
class RunSummary:
    """What a comparison needs of one run folder."""

    folder: str
    model: str
    data: str
    data_description: str
    generated: bool
    parameters: int
    train_seconds: float
    settings: Mapping[str, object]
    """The config, by dotted key"""
    metrics: Mapping[str, float]
    test_set: str | None = None
    """A digest of the test examples' labels, weights and identifiers"""
    results: Any = None
    """What its task keeps of the predictions, such as a ROC curve"""
    headline: Mapping[str, str] = field(default_factory=dict)
    """The metrics that its task shows, with their labels"""
    digits: Mapping[str, int] = field(default_factory=dict)
    replicas: Mapping[str, np.ndarray] = field(default_factory=dict)
    """Metrics in each bootstrap replica of the test set"""
    tables: Mapping[str, Any] = field(default_factory=dict)
    """The task's `compared_tables`, by file name"""


class Estimate(NamedTuple):
    """A mean over seeds, and its standard error, which is NaN for one seed."""

    mean: np.ndarray
    error: np.ndarray


@dataclass(frozen=True)
class Group:
    """Runs with the same `settings` and different seeds. `shown` are the keys that set it apart."""

    runs: tuple[RunSummary, ...]
    settings: Mapping[str, object]
    name: str = ""
    shown: tuple[str, ...] = ()

    def label(self, without: str | None = None) -> str:
        """The model and its distinguishing settings, such as `vqc_angle, COBYLA, layers=2`."""
        leaves = Counter(key.rpartition(".")[2] for key in self.shown)
        parts = [self.name]
        for key in self.shown:
            leaf, text = key.rpartition(".")[2], self.text(key)
            if key != without:
                parts.append(
                    text if key.endswith(_TARGET) else f"{leaf if leaves[leaf] == 1 else key}={text}"
                )
        return ", ".join(parts)

    def text(self, key: str) -> str:
        """A setting as it is typed on the command line, but a class without its module."""
        value = self.settings.get(key)
        text = str(value).lower() if isinstance(value, bool) else "null" if value is None else str(value)
        return text.rpartition(".")[2] if key.endswith(_TARGET) else text

    def metric(self, name: str) -> Estimate:
        """NaN unless every run has the metric: a mean over the seeds that have it would be biased."""
        return estimate([run.metrics.get(name, np.nan) for run in self.runs])


def estimate(values: Sequence[float] | Sequence[np.ndarray]) -> Estimate:
    """The mean and standard error of `values` (seeds, ...) over the first axis."""
    array = np.array(values, dtype=float)
    spread = array.std(axis=0, ddof=1) if len(array) > 1 else np.full(array.shape[1:], np.nan)
    return Estimate(array.mean(axis=0), spread / np.sqrt(len(array)))


def group_runs(runs: Sequence[RunSummary]) -> tuple[list[Group], list[RunSummary]]:
    """The groups in order of model and settings, and the runs left out as repeats of another's seed."""
    groups, repeats = [], []
    for members in partition(
        runs, lambda run: (*_origin(run), repr(sorted(_effective(run).items())))
    ).values():
        by_seed = partition(members, lambda run: (_seeds(run), run.test_set)).values()
        groups.append(Group(tuple(same[0] for same in by_seed), _effective(members[0])))
        repeats += [run for same in by_seed for run in same[1:]]
    return _sorted(_named(groups)), repeats


def swept_settings(groups: Sequence[Group]) -> list[str]:
    """The numeric settings that take several values while all else stays the same."""
    return [
        key
        for key in _shown_keys(groups)
        if any(
            sum(is_number(group.settings.get(key)) for group in line) > 1
            for line in series(groups, key).values()
        )
    ]


def series(groups: Sequence[Group], key: str) -> dict[str, list[Group]]:
    """The groups that differ only in the setting `key`, by their common label."""
    shown = _shown_as(groups, key)
    return partition(groups, lambda group: group.label(without=shown))


def is_number(value: object) -> bool:
    """Whether `value` can be placed on an axis."""
    return isinstance(value, int | float) and not isinstance(value, bool)


def partition(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    """The items for each value of `key`, in order of first appearance."""
    parts: dict[K, list[T]] = {}
    for item in items:
        parts.setdefault(key(item), []).append(item)
    return parts


def differing_keys(groups: Sequence[Group]) -> list[str]:
    """Every setting that is not the same in all the groups, in the config's order."""
    keys = dict.fromkeys(key for group in groups for key in group.settings)
    return [key for key in keys if _count(groups, [key]) > 1]


def _origin(run: RunSummary) -> tuple[str, str, bool]:
    return run.model, run.data, run.generated


def _effective(run: RunSummary) -> dict[str, object]:
    ignored = (_SEED, _WITHOUT_EFFECT)
    kept = {key: value for key, value in run.settings.items() if not any(p.fullmatch(key) for p in ignored)}
    return {key: value for key, value in kept.items() if key != "ablation" or value not in (None, "none")}


def _seeds(run: RunSummary) -> str:
    return repr([value for key, value in sorted(run.settings.items()) if _SEED.fullmatch(key)])


def _count(groups: Sequence[Group], keys: Sequence[str]) -> int:
    return len({repr([group.settings.get(key, ...) for key in keys]) for group in groups})


def _distinguishing(groups: Sequence[Group], candidates: Iterable[str], chosen: Sequence[str]) -> list[str]:
    """`chosen`, and each candidate that then still tells more groups apart.

    Classes and short keys go first, so that settings which only follow from them are left out.
    """
    keys = list(chosen)
    for key in sorted(candidates, key=lambda key: (not key.endswith(_TARGET), key.count("."))):
        if _count(groups, [*keys, key]) > _count(groups, keys):
            keys.append(key)
    return keys


def _named(groups: Sequence[Group]) -> list[Group]:
    named = []
    by_data = partition(groups, lambda group: _origin(group.runs[0])[1:])
    for (data, generated), same_data in by_data.items():
        # Models differ in many defaults, which their names cover. Other data must always show.
        data_keys = [key for key in differing_keys(same_data) if _SUBJECT.fullmatch(key)]
        data_keys = _distinguishing(same_data, data_keys, [])
        origin = f"generated {data}" if generated else data
        source = f" on {origin}" if len(by_data) > 1 else ""
        for model, family in partition(same_data, lambda group: group.runs[0].model).items():
            # An ablated model must never pass for the whole one.
            keys = _distinguishing(family, differing_keys(family), [*data_keys, "ablation"])
            named += [
                replace(group, name=model + source, shown=tuple(key for key in keys if key in group.settings))
                for group in family
            ]
    return named


def _sorted(groups: Sequence[Group]) -> list[Group]:
    def order(group: Group) -> list[tuple[bool, object]]:
        values = [(is_number(group.settings[key]), key) for key in group.shown]
        return [(not number, group.settings[key] if number else group.text(key)) for number, key in values]

    families = partition(groups, lambda group: group.name).values()
    return [group for family in families for group in sorted(family, key=order)]


def _shown_keys(groups: Sequence[Group]) -> list[str]:
    return list(dict.fromkeys(key for group in groups for key in group.shown))


def _shown_as(groups: Sequence[Group], key: str) -> str:
    """`key`, or the key in the labels that it follows, as `model.network.wires` follows `model.wires`."""
    shown, holders = _shown_keys(groups), [group for group in groups if key in group.settings]
    twins = (
        k for k in shown if 1 < _count(holders, [k]) == _count(holders, [key]) == _count(holders, [k, key])
    )
    return key if key in shown else next(twins, key)
