import pytest
import torch

from qtorch.optim import BFGS


def descend(point, optimizer, steps):
    def rosenbrock():
        optimizer.zero_grad()
        loss = (100 * (point[1:] - point[:-1] ** 2) ** 2 + (1 - point[:-1]) ** 2).sum()
        loss.backward()
        return loss

    return [float(optimizer.step(rosenbrock)) for _ in range(steps)]


@pytest.mark.parametrize(("dtype", "error"), [(torch.float64, 1e-9), (torch.float32, 1e-3)])
def test_it_finds_the_end_of_rosenbrocks_valley_and_stays(dtype, error):
    point = torch.zeros(6, dtype=dtype, requires_grad=True)
    losses = descend(point, BFGS([point, torch.ones(2)]), 6)
    assert losses == sorted(losses, reverse=True)
    assert (point - 1).abs().max() < error
