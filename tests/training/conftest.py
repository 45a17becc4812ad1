import math
import signal
import sys

import pytest

from qtorch.cli.main import main
from qtorch.tasks import Outcome
from qtorch.training import checkpointing


@pytest.fixture
def qtorch(monkeypatch, tmp_path, caplog):
    """Runs `qtorch train` in this process, without figures, saving at every step."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("HYDRA_FULL_ERROR", raising=False)
    caplog.set_level("INFO")
    for module in ("hydra.core.utils", "hydra._internal.hydra"):  # They would remove pytest's handlers.
        monkeypatch.setattr(f"{module}.configure_log", lambda *_: None)
    monkeypatch.setattr(Outcome, "sections", lambda _: [])
    monkeypatch.setattr(checkpointing, "SAVE_SECONDS", 0)
    monkeypatch.setattr(checkpointing, "SAVING_SHARE", math.inf)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["qtorch", "train", *arguments, "trainer.enable_progress_bar=false"])
        main()

    return run


@pytest.fixture
def stopped(qtorch, monkeypatch):
    """Runs `qtorch train`, and presses Ctrl-C once the progress after `step` is saved."""
    save = checkpointing.Checkpointer.save_if_due

    def run(step, *arguments):
        def save_and_stop(self, saved_step, state):
            save(self, saved_step, state)
            if saved_step == step:
                signal.raise_signal(signal.SIGINT)

        with monkeypatch.context() as patch:
            patch.setattr(checkpointing.Checkpointer, "save_if_due", save_and_stop)
            with pytest.raises(SystemExit, match="Interrupted"):
                qtorch(*arguments)

    return run
