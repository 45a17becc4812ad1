"""The tasks of run folders from release 0.2.0, whose run.json names none."""

from collections.abc import Collection

from qtorch.tasks.energy import EnergyTask
from qtorch.tasks.phases import ANNNITask
from qtorch.tasks.scoring import ScoringTask
from qtorch.tasks.tagging import TaggingTask
from qtorch.tasks.task import Task
from qtorch.tasks.tracking import TrackingTask

_BY_METRIC: dict[str, type[Task]] = {
    "energy": EnergyTask,
    "test/accuracy_off_axes": ANNNITask,
    "vqe/fidelity_mean": ANNNITask,
    "test/tagging_power": TaggingTask,
    "baseline/z0_auc": TrackingTask,
}


def earlier_task(metrics: Collection[str]) -> Task:
    """The task that wrote metrics with these names."""
    return next((task for name, task in _BY_METRIC.items() if name in metrics), ScoringTask)()
