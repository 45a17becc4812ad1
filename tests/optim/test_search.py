import numpy as np
import pytest
import torch
from scipy.optimize import minimize, rosen

from qtorch import optim

START = np.array([-1.0, 0.5, 2.0])
SEARCHES = [optim.COBYLA, optim.Powell, optim.NelderMead, optim.CMAES]


def visited(kind, steps, function=rosen, **settings):
    """The parameter after these steps, and every point that was tried."""
    torch.manual_seed(0)
    point, tried = torch.nn.Parameter(torch.tensor(START)), []

    def closure():
        tried.append(point.detach().numpy().copy())
        return function(tried[-1])

    optimizer = kind([point], **settings)
    for _ in range(steps):
        optimizer.step(closure)
    return point.detach().numpy(), np.array(tried)


@pytest.mark.parametrize(
    ("kind", "method", "options"),
    [
        (optim.COBYLA, "COBYLA", {"rhobeg": 1.0}),
        (optim.Powell, "Powell", {"xtol": 0.01}),
        (optim.NelderMead, "Nelder-Mead", {"adaptive": True, "initial_simplex": START + np.eye(4)[:, 1:]}),
    ],
)
def test_steps_follow_one_uninterrupted_scipy_run(kind, method, options):
    expected = []
    minimize(
        lambda x: rosen(expected.append(x.copy()) or x),
        START,
        method=method,
        options={**options, "maxiter": 60},
    )
    _, tried = visited(kind, 17, evaluations=3, initial_step=1.0)
    np.testing.assert_array_equal(tried[1:], expected[:50])  # The first evaluation is the optimiser's own.


@pytest.mark.parametrize("kind", SEARCHES)
def test_the_length_of_a_step_does_not_change_the_search(kind):
    final, tried = visited(kind, 60, evaluations=1)
    np.testing.assert_array_equal(tried, visited(kind, 2, evaluations=30)[1])
    np.testing.assert_array_equal(final, min(tried, key=rosen))


@pytest.mark.parametrize("kind", SEARCHES)
def test_steps_after_convergence_keep_the_minimum(kind):
    final, tried = visited(kind, 14, lambda x: np.square(x - 1).sum(), evaluations=100)
    assert len(tried) == 1400
    np.testing.assert_allclose(final, 1, atol=1e-3)


def test_weights_set_from_outside_start_a_new_search():
    point = torch.nn.Parameter(torch.zeros(2))
    optimizer = optim.NelderMead([point], evaluations=3)
    optimizer.step(lambda: point.square().sum())
    torch.nn.init.constant_(point, 10)
    assert optimizer.step(lambda: point.square().sum()) == 200


def test_cma_leaves_the_global_generator_and_the_working_folder_alone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before = str(np.random.get_state())  # noqa: NPY002
    visited(optim.CMAES, 2, popsize=4)
    assert str(np.random.get_state()) == before  # noqa: NPY002
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("kind", SEARCHES)
def test_a_misspelt_option_is_refused(kind):
    with pytest.raises(ValueError, match="tolerence"):
        visited(kind, 1, tolerence=1)


def test_too_many_parameters_are_refused():
    with pytest.raises(ValueError, match="not 10,100"):
        optim.COBYLA(torch.nn.Linear(100, 100).parameters())
