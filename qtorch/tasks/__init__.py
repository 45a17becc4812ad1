"""One `Task` for each kind of problem: how its models are trained, tested, applied and reported."""

from qtorch.report.page import Section
from qtorch.tasks.classification import ClassificationTask
from qtorch.tasks.task import Export, Outcome, Predictions, Task
from qtorch.training.fit import Fit, FitOptions

__all__ = ["ClassificationTask", "Export", "Fit", "FitOptions", "Outcome", "Predictions", "Section", "Task"]
