import signal

import pytest

from qtorch.training.checkpointing import Checkpointer
from tests.training.shared import assert_same_run

FOLDS = ("data=table", "data.path=table.csv", "data.label=kind", "data.folds=3")
CIRCUIT = ("model=vqc_angle", "model.wires=2", "model.layers=1", "backend.shots=50", "trainer.max_steps=5")


@pytest.mark.parametrize(
    ("model", "method", "calls"),
    [(CIRCUIT, "save_if_due", 8), (CIRCUIT, "keep", 3), (("model=qsvm",), "keep", 1)],
)
def test_a_resumed_run_skips_its_finished_folds(qtorch, frame, monkeypatch, caplog, model, method, calls):
    frame.to_csv("table.csv", index=False)
    qtorch(*FOLDS, *model, "hydra.run.dir=whole")
    original, counted = getattr(Checkpointer, method), []

    def call_and_stop(*arguments):
        counted.append(original(*arguments))
        if len(counted) == calls:
            signal.raise_signal(signal.SIGINT)

    with monkeypatch.context() as patch:
        patch.setattr(Checkpointer, method, call_and_stop)
        with pytest.raises(SystemExit, match="Interrupted"):
            qtorch(*FOLDS, *model, "hydra.run.dir=run")
    caplog.clear()
    qtorch("resume=run")
    assert "for fold 0," not in caplog.text
    assert ("Resuming after step 2." in caplog.text) == (method == "save_if_due")
    assert_same_run("run", "whole")
