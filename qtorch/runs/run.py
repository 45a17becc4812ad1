"""A saved run, opened from Python."""

import json
import logging
import math
import tempfile
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qtorch.runs import run_folder
from qtorch.runs.overrides import as_typed

if TYPE_CHECKING:  # Reading the metrics needs no heavy import.
    import pandas as pd

    from qtorch.runs.checkpoint import Trained
    from qtorch.tasks import Predictions

log = logging.getLogger(__name__)


class Run:
    """The results and the trained model in a run folder. The model is loaded when it is first used.

    Args:
        path: A run folder, or a checkpoint file.
        trust: Lets the run import and run code from outside qtorch. Give it only if you trust its author.
        overrides: Another backend, such as `["backend=noisy", "backend.shots=2000"]`, or the format of new
            input, such as `["data.encoding=cp1252"]`.
    """

    def __init__(self, path: str | Path, trust: bool = False, overrides: Sequence[str] = ()) -> None:
        path = Path(path).expanduser().absolute()
        if not path.exists():
            raise FileNotFoundError(f"There is no trained model at {path}.")
        self.folder = path if path.is_dir() else path.parent
        self._checkpoint = path / run_folder.CHECKPOINT if path.is_dir() else path
        self._trust = trust
        self._overrides = [
            as_typed(line) for line in ([overrides] if isinstance(overrides, str) else overrides)
        ]

    def __repr__(self) -> str:
        return f"Run({str(self.folder)!r})"

    @property
    def metrics(self) -> dict[str, float]:
        """The numbers in metrics.json, such as `test/auc`."""
        return json.loads(self._result(run_folder.METRICS).read_bytes())

    @property
    def objective(self) -> float:
        """The validation metric that its task minimises, which a sweep's job returns. NaN if it has none."""
        facts = json.loads(self._result(run_folder.FACTS).read_bytes())
        name, metrics = facts.get("objective", "val/loss"), self.metrics
        return metrics.get(
            name, metrics.get(name.replace("/", "_"), math.nan)
        )  # Lightning's habit is val_loss.

    @property
    def report(self) -> Path:
        """The path of report.html."""
        return self._result(run_folder.REPORT)

    def table(self, name: str = run_folder.PREDICTIONS) -> "pd.DataFrame":
        """One of the run's CSV files. By default, the predictions for the test set."""
        import pandas as pd

        return pd.read_csv(self._result(name))

    @property
    def model(self) -> Any:
        """The trained module, on the CPU and in evaluation mode."""
        return self.trained.model

    @property
    def data(self) -> Any:
        """The system, or the data module that reads new input. Its training data is not loaded."""
        return self.trained.data

    @cached_property
    def trained(self) -> "Trained":
        """The `task`, `model` and `data` together."""
        from qtorch.runs.checkpoint import load_checkpoint
        from qtorch.training.randomness import seeded

        with seeded(0):
            return load_checkpoint(self._checkpoint, self._trust, self._overrides)

    def predict(
        self, source: Any, output: str | Path | None = None, overwrite: bool = False
    ) -> "pd.DataFrame":
        """Score new data, and return the table that `qtorch predict` writes.

        Args:
            source: A file or folder of the kind that the model was trained on, or a DataFrame. A model that
                was trained on arrays takes an array (rows, ...). No labels are needed. The column `row`
                counts from 0, whatever the DataFrame's index.
            output: A file to write the table to, and beside which any further tables of the task go.
            overwrite: Lets `output` replace a file that is not an unchanged earlier output.
        """
        from qtorch.runs import outputs

        path = None if output is None else Path(output).expanduser()
        if path is not None:
            outputs.require_replaceable(path, source, overwrite)
        predictions = self._predictions(source)
        if path is not None:
            outputs.write_predictions(path, predictions, source, overwrite)
        if getattr(self.data, "generated", False):
            log.info("The model was trained or tested on GENERATED data.")
        return predictions.table.reset_index(drop=True)

    def sample(
        self, events: int, output: str | Path | None = None, seed: int = 0, overwrite: bool = False
    ) -> "pd.DataFrame":
        """Generate events, and return the table that `qtorch sample` writes.

        Args:
            events: The number of rows. They have the training columns in their units, and no weights.
            output: A file to write the table to.
            seed: The same seed gives the same events, so give each job its own.
            overwrite: Lets `output` replace a file that is not an unchanged earlier output.
        """
        from qtorch.arguments import Count, Seed, check
        from qtorch.runs import outputs, planning
        from qtorch.tasks import Predictions
        from qtorch.training.randomness import StepSeeds, seeded

        events, seed = check("events", events, Count), check("seed", seed, Seed)
        path = None if output is None else Path(output).expanduser()
        if path is not None:
            outputs.require_own_or_new(path, overwrite)
        task, model, data = self.trained

        def draw() -> "pd.DataFrame":
            with seeded(seed):
                StepSeeds(model).reseed(0)  # Shots follow the seed too.
                return task.sample(model, data, events)

        with planning.planned(planning.backends_in(model, data), draw):
            table = draw()
        if path is not None:
            outputs.write_predictions(path, Predictions(table), None, overwrite)
        if getattr(data, "generated", False):
            log.info("The model was trained or tested on GENERATED data.")
        return table

    def export(self, output: str | Path, overwrite: bool = False) -> Path:
        """Write the model with its preprocessing as an ONNX file for any number of rows, and return the path.

        If onnxruntime is installed, the file is first checked against the model.

        Args:
            output: The file, whose name ends in `.onnx`.
            overwrite: Lets it replace an existing file.
        """
        from qtorch.runs import export

        path = Path(output).expanduser()
        export.require_writable(path, overwrite)
        export.write_onnx(self.trained, path, overwrite)
        return path

    def _predictions(self, source: Any) -> "Predictions":
        from qtorch.runs import given, planning
        from qtorch.tasks import Predictions
        from qtorch.training.randomness import seeded

        task, model, data = self.trained
        with tempfile.TemporaryDirectory(prefix="qtorch-") as scratch:
            source = task.stored_input(source, Path(scratch))
            if given.is_in_memory(source):
                examples = given.new_examples(source, task.columns(data))
                source = given.save_examples(examples, Path(scratch))

            @seeded(0)  # Shots are random.
            def score() -> Any:
                return task.predict(model, data, Path(source).expanduser())

            with planning.planned(planning.backends_in(model, data), score):
                result = score()
        return result if isinstance(result, Predictions) else Predictions(result)

    def _result(self, name: str) -> Path:
        if not (path := self.folder / name).exists():
            is_stopped = (self.folder / run_folder.START).exists()
            advice = f" It has not finished; continue it with resume={self.folder}." if is_stopped else ""
            raise FileNotFoundError(f"The run in {self.folder} has no {name}.{advice}")
        return path
