"""Foreseeing what some work costs, and refusing it before its first job."""

import copy
import random

import numpy as np
import pennylane as qml
import pytest
import torch

from qtorch import QuantumLayer
from qtorch.backends import IBMBackend, NativeBackend
from qtorch.backends.ibm import BudgetError
from qtorch.optim import LBFGS
from tests.backends.ibm_mock import restart, serving

INPUTS = torch.tensor([[0.3, 0.8], [1.1, -0.4]])


@pytest.fixture(autouse=True)
def cloud(monkeypatch, tmp_path):
    with serving(monkeypatch, tmp_path / "jobs") as cloud:
        yield cloud


def circuit(inputs, weights):
    qml.AngleEmbedding(inputs, range(2))
    qml.RY(weights[0], 0)
    qml.CNOT([0, 1])
    return qml.expval(qml.X(0) @ qml.X(1) + 0.5 * qml.Y(1)), qml.probs([1, 0])


def layer_on(backend):
    return QuantumLayer(circuit, {"weights": (1,)}, {"weights": torch.tensor([0.7])}, backend)


def training(backend, steps, optimizer=torch.optim.Adam):
    def work():
        layer = layer_on(backend)
        stepper = optimizer(layer.parameters())

        def closure():
            stepper.zero_grad()
            loss = layer(INPUTS).square().sum()
            loss.backward()
            return loss

        for _ in range(steps):
            stepper.step(closure)

    return work


@pytest.mark.parametrize("resilience", [0, 2])
def test_the_forecast_is_what_is_then_submitted(cloud, resilience):
    backend = IBMBackend(shots=64, resilience_level=resilience)
    forecast = backend.forecast(work := training(backend, 1 if resilience else 3))
    assert not cloud.jobs
    work()
    assert (forecast.jobs, forecast.executions) == (
        len(cloud.jobs),
        sum(job.executions for job in cloud.jobs),
    )
    assert forecast.seconds == pytest.approx(backend.seconds)
    assert forecast.circuits == backend.device_circuits()


def test_a_rehearsal_sees_simulated_values_and_leaves_the_generators_alone():
    backend, seen = IBMBackend(shots=20_000), []
    layer = layer_on(backend)

    def draws():
        return torch.rand(()).item(), random.random(), np.random.random()  # noqa: NPY002

    backend.forecast(lambda: seen.extend([draws(), copy.deepcopy(layer)(INPUTS)]))
    assert seen[0] == draws()
    torch.testing.assert_close(seen[1], layer_on(NativeBackend())(INPUTS), atol=0.03, rtol=0)


def test_a_circuit_too_wide_to_simulate_is_counted(cloud):
    def chain(inputs):
        qml.RX(inputs[..., 0], 0)
        for wire in range(59):
            qml.CNOT([wire, wire + 1])
        return qml.expval(qml.prod(*map(qml.X, range(60))))

    cloud.free.queues = {"ibm_miami": 0}
    backend = IBMBackend(shots=100)
    forecast = backend.forecast(lambda: QuantumLayer(chain, {}, backend=backend)(INPUTS))
    assert (forecast.executions, len(forecast.circuits[0].qubits)) == (200, 60)


def test_a_line_search_counts_at_its_longest(cloud):
    backend = IBMBackend(shots=16)
    work = training(backend, 2, lambda weights: LBFGS(weights, max_eval=3))
    assert backend.forecast(work).jobs == 2 * (3 + 1) * 2  # Steps, evaluations and passes.
    work()
    assert len(cloud.jobs) <= 16


@pytest.mark.parametrize(
    ("limits", "usage", "message"),
    [
        ({"max_seconds": 10}, {}, "in 6 jobs, about 12.* allow it with backend.max_seconds=16"),
        ({"budget": 100}, {}, r"allow it with backend.budget=540\."),
        ({"mode": "session", "session_seconds": 10}, {}, "Raise backend.session_seconds"),
        ({}, {"usage_limit_seconds": 600, "usage_consumed_seconds": 590}, "has only 10 s left"),
    ],
)
def test_work_beyond_a_limit_gets_no_job(cloud, limits, usage, message):
    cloud.free.usage = usage
    backend = IBMBackend(shots=10, **limits)
    work = training(backend, 3)
    with pytest.raises(BudgetError, match=message), backend.planned(work):
        work()
    assert not cloud.jobs


def test_the_limits_that_a_refusal_names_are_enough(cloud):
    backend = IBMBackend(shots=10, max_seconds=16, budget=540, mode="session")
    with backend.planned(work := training(backend, 3)):
        work()
    assert len(cloud.jobs) == 6
    assert not cloud.sessions[0]["accepting_jobs"]


def test_endless_work_is_cut_short():
    backend = IBMBackend(shots=10**6)
    with pytest.raises(BudgetError, match="would take more than"), backend.planned(training(backend, 10**9)):
        pass


def test_jobs_that_are_paid_for_do_not_count(cloud):
    training(IBMBackend(shots=10), 2)()
    restart()
    backend = IBMBackend(shots=10, budget=180)
    work = training(backend, 3)
    assert backend.forecast(work).jobs == 2
    with backend.planned(work):
        work()
    assert len(cloud.jobs) == 6


def test_only_a_backend_with_limits_rehearses():
    calls = []
    for backend in (NativeBackend(), IBMBackend(fake=True), IBMBackend(fake=True, max_seconds=1)):
        with backend.planned(lambda backend=backend: calls.append(backend)):
            pass
    assert calls == [backend]
