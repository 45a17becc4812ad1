import pytest

from qtorch.cli.train import train


@pytest.fixture(scope="session")
def simulation_run(tmp_path_factory, configure):
    """The folder of a shortened default run: the quantum model on generated events."""
    folder = tmp_path_factory.mktemp("run")
    train(configure("data.simulated_events=20", "trainer.max_steps=150"), folder)
    return folder
