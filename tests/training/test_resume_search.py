from tests.training.shared import assert_same_run

SEARCH = ("model=rl_vqe", "system=deuteron", "system.states=2", "model.episodes=70", "model.max_gates=5")


def test_a_resumed_ansatz_search_equals_an_uninterrupted_one(qtorch, stopped, caplog):
    qtorch(*SEARCH, "hydra.run.dir=whole")
    stopped(1, *SEARCH, "hydra.run.dir=run")
    qtorch("resume=run")
    assert "Resuming after step 1." in caplog.text
    assert_same_run("run", "whole")
