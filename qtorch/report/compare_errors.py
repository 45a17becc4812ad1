"""The errors of a comparison: over seeds, from the finite test set, and of paired differences."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from qtorch.metrics.bootstrap import standard_error
from qtorch.metrics.rates import CLIPPED
from qtorch.report.compare_groups import Estimate, Group, partition

_DIFFERENCE_COLUMNS = ["model", "minus", "metric", "difference", "sem", "bootstrap", "total_error"]


def bootstrap_error(group: Group, metric: str) -> float:
    """The error of the mean over seeds from the finite test set. NaN if the task gives no replicas."""
    return _typical_error(list(_replicas(group, metric).values()))


def with_total_error(group: Group, metric: str) -> Estimate:
    """The mean over seeds, with whichever of its two errors are known added in quadrature."""
    mean, sem = group.metric(metric)
    return Estimate(mean, np.array(_total(float(sem), bootstrap_error(group, metric))))


def is_clipped(group: Group, metric: str) -> bool:
    """Whether negative weights pushed the metric out of its range in any of the runs."""
    return any(metric + CLIPPED in run.metrics for run in group.runs)


def paired_differences(groups: Sequence[Group], metrics: Sequence[str]) -> pd.DataFrame:
    """A row for each metric, and each two groups that were tested on the same events."""
    rows = []
    for metric in metrics:
        usable = [(group, _replicas(group, metric)) for group in groups if not is_clipped(group, metric)]
        for (first, theirs), (second, own) in combinations(usable, 2):
            if own and own.keys() == theirs.keys():
                (mean, sem), (other_mean, other_sem) = second.metric(metric), first.metric(metric)
                seeds = _total(float(sem), float(other_sem))
                paired = _typical_error([own[key] - theirs[key] for key in own])
                names = second.label(), first.label(), metric
                rows.append((*names, float(mean - other_mean), seeds, paired, _total(seeds, paired)))
    return pd.DataFrame(rows, columns=_DIFFERENCE_COLUMNS)


def _replicas(group: Group, metric: str) -> Mapping[object, np.ndarray]:
    """For each of the group's test sets, the replicas of the mean over the seeds that share it."""
    if not all(metric in run.replicas and metric in run.metrics for run in group.runs):
        return {}
    by_test_set = partition(group.runs, lambda run: (run.data, run.test_set))
    return {key: np.mean([run.replicas[metric] for run in runs], axis=0) for key, runs in by_test_set.items()}


def _typical_error(replicas: Sequence[np.ndarray]) -> float:
    """Test sets that were drawn from one sample overlap, so having several does not lower the error."""
    return float(np.sqrt(np.mean([standard_error(each) ** 2 for each in replicas]))) if replicas else np.nan


def _total(*errors: float) -> float:
    return float(np.sqrt(np.nansum(np.square(errors)))) if np.isfinite(errors).any() else np.nan
