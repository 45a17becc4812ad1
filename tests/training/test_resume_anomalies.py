from tests.training.shared import assert_same_run


def test_a_detector_that_draws_random_numbers_resumes_exactly(qtorch, stopped):
    short = ("model=ae", "data.test_size=100", "trainer.max_steps=8", "trainer.val_check_interval=3")
    qtorch(*short, "hydra.run.dir=whole")
    stopped(4, *short, "hydra.run.dir=run")
    qtorch("resume=run")
    assert_same_run("run", "whole")
