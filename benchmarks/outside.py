"""How much of a run's training is spent outside the circuits' kernels.

python -m benchmarks.outside [OVERRIDE...]

The default is four epochs of model=qgnn, of which the first only warms up. A step includes its share of
validation. To see how runs share a machine, start two of these at once.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

from lightning import Callback, Trainer

from qtorch import train
from qtorch.engine.job import Job
from qtorch.engine.small import SmallCalls


class Stopwatch(Callback):
    """Sets the time since the first epoch beside the part of it that functions under `watch` took."""

    inside = 0.0

    @classmethod
    def watch(cls, function: Callable[..., Any]) -> Callable[..., Any]:
        def watched(*arguments: Any) -> Any:
            start, result = time.perf_counter(), function(*arguments)
            cls.inside += time.perf_counter() - start
            return result

        return watched

    def on_train_epoch_end(self, trainer: Trainer, _: Any) -> None:
        if trainer.current_epoch == 0:
            self.start, self.first_step, Stopwatch.inside = time.perf_counter(), trainer.global_step, 0.0

    def on_train_end(self, trainer: Trainer, _: Any) -> None:
        steps = trainer.global_step - self.first_step
        whole, inside = (1e3 * each / steps for each in (time.perf_counter() - self.start, self.inside))
        print(f"A step takes {whole:.1f} ms: {inside:.1f} in the kernels and {whole - inside:.1f} outside.")


if __name__ == "__main__":
    for owner, name in ((Job, "run"), (SmallCalls, "forward"), (SmallCalls, "backward")):
        setattr(owner, name, Stopwatch.watch(getattr(owner, name)))
    timing = ["trainer.max_epochs=4", f"+trainer.callbacks=[{{_target_:{__name__}.Stopwatch}}]"]
    with tempfile.TemporaryDirectory() as folder:
        train("model=qgnn", "trainer.enable_progress_bar=false", *timing, *sys.argv[1:], folder=folder)
