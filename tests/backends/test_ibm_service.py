"""The hardware path against a stand-in for IBM's service, which decodes and simulates real job payloads."""

import copy
import json
import traceback
from types import SimpleNamespace

import numpy as np
import pytest
import qiskit_ibm_runtime as runtime
from qiskit.providers import QiskitBackendNotFoundError
from qiskit_aer import AerSimulator
from qiskit_ibm_runtime.fake_provider import FakeManilaV2
from qiskit_ibm_runtime.fake_provider.local_service import QiskitRuntimeLocalService
from qiskit_ibm_runtime.quantum_program.params_converters import QUANTUM_PROGRAM_PARAMS_CONVERTERS

from qtorch.backends import IBMBackend, calibrated_noise
from qtorch.backends.device import Batch
from qtorch.backends.ibm import BudgetError, ServiceError, account, backend, hardware, journal, options
from qtorch.circuit.program import Angle, Operand, Program, Rotation, Term

TOKEN = "made-up-key-for-this-test"
PROGRAM = Program(
    1,
    (Operand(1, True),),
    (Rotation(((0, "Y"),), Angle(0, 0, 1.0, 0.0)),),
    2,
    (Term(0, 1.0, ((0, "Z"),)), Term(1, 1.0, ((0, "X"),))),
)
ANGLES = np.array([[0.3], [1.1], [2.5]])
EXACT = np.hstack([np.cos(ANGLES), np.sin(ANGLES)])
COST = 6 * 1024


class Job:
    def __init__(self, name, tags, program, result, fate):
        self.name, self.tags, self.outcome, self.fate = name, tags, result, fate
        self.executions = program.shots * sum(item.size() for item in program.items)

    def job_id(self):
        return self.name

    def status(self):
        return self.fate if isinstance(self.fate, str) else "RUNNING"

    def wait_for_final_state(self):
        if isinstance(self.fate, BaseException):
            failure, self.fate = self.fate, "DONE"
            raise failure

    def error_message(self):
        return f"Error code 1517; the qubits are warm, {TOKEN}" if self.fate == "ERROR" else None

    def result(self):
        return self.outcome


class StandIn:
    """``fates`` lists what happens to the next jobs: a status, an error while waiting, or a lost reply."""

    is_local = False

    def __init__(self):
        snapshot = FakeManilaV2()
        configuration = snapshot.configuration()
        configuration.backend_name = "ibm_manila"
        client = SimpleNamespace(backend_properties=lambda *_, **__: snapshot.properties().to_dict())
        self.device = runtime.IBMBackend(configuration, self, client)
        self.submitted, self.fates = [], []

    def active_account(self):
        return {"token": TOKEN}

    def backends(self):
        return [self.device]

    def least_busy(self):
        return self.device

    def backend(self, name):
        if name != self.device.name:
            raise QiskitBackendNotFoundError("No backend matches the criteria.")
        return self.device

    def job(self, job_id):
        for job in self.submitted:
            if job.name == job_id:
                return job
        raise runtime.RuntimeJobNotFound(job_id)

    def jobs(self, job_tags):
        return [job for job in self.submitted if set(job_tags) <= set(job.tags)]

    def _run(self, inputs, options, **_):
        converter = QUANTUM_PROGRAM_PARAMS_CONVERTERS[inputs["schema_version"]]
        program, decoded = converter.decoder(converter.model.model_validate_json(json.dumps(inputs)))
        for item in program.items:
            if hasattr(item, "samplex"):
                item.samplex.finalize()
        decoded.simulator.seed_simulator = 1000 * (len(self.submitted) + 1)
        result = (
            QiskitRuntimeLocalService()._run_executor(AerSimulator(), decoded.simulator, program).result()
        )
        fate = self.fates.pop(0) if self.fates else "DONE"
        name = f"job{len(self.submitted)}"
        self.submitted.append(
            Job(
                name,
                options["job_tags"],
                program,
                result,
                "DONE" if fate == "LOST" else fate,
            )
        )
        if fate == "LOST":
            raise ConnectionError("Connection reset")
        return self.submitted[-1]


def restart():
    """Forget all that a new process would not know."""
    backend._spent.clear()
    backend._hardware_passes.clear()
    hardware.close_sessions()
    account.service.cache_clear()
    account.real_device.cache_clear()


@pytest.fixture(autouse=True)
def service(monkeypatch, tmp_path):
    stand_in = StandIn()
    monkeypatch.setattr(runtime, "QiskitRuntimeService", lambda: stand_in)
    monkeypatch.setenv("QTORCH_IBM_JOBS", str(tmp_path / "jobs"))
    restart()
    yield stand_in
    restart()


def run(**arguments):
    return IBMBackend(**arguments).run([Batch(PROGRAM, ANGLES)])[0]


@pytest.mark.parametrize("resilience", [0, 1, 2])
def test_a_pass_is_one_job_of_the_announced_size(service, caplog, resilience):
    device = IBMBackend(resilience_level=resilience, shots=4000)
    outputs = device.run([Batch(PROGRAM, ANGLES), Batch(PROGRAM, ANGLES[:1])])
    np.testing.assert_allclose(np.vstack(outputs), EXACT[[0, 1, 2, 0]], atol=0.1)
    (job,) = service.submitted
    assert device.spent == job.executions
    assert caplog.text.index(f"Submitting {job.executions:,} executions") < caplog.text.index("job0")


@pytest.mark.parametrize("mode", ["job", "batch", "session"])
def test_execution_modes(service, mode):
    for _ in range(2):
        np.testing.assert_allclose(run(mode=mode), EXACT, atol=0.12)
    assert len(hardware._sessions) == (mode == "session")
    service.fates = ["ERROR"]
    with pytest.raises(ServiceError):
        run(mode=mode)
    assert not hardware._sessions


def test_backends_and_their_copies_share_the_budget(service):
    first = IBMBackend(budget=2 * COST)
    copied = copy.deepcopy(first)
    first.run([Batch(PROGRAM, ANGLES)])
    run(budget=2 * COST, seed=1)
    with pytest.raises(BudgetError, match="needs 6,144 executions, and 0 of the budget of 12,288"):
        copied.run([Batch(PROGRAM, ANGLES)])
    assert len(service.submitted) == 2


def test_the_default_budget_stops_a_large_pass(service):
    with pytest.raises(BudgetError, match="500,000"):
        run(shots=100_000)
    assert not service.submitted


def test_a_rerun_replays_repeats_for_free_and_then_goes_on(service):
    first, second = run(), run()
    assert (first != second).any()
    restart()
    assert (run(budget=0) == first).all()
    assert (run(budget=0) == second).all()
    run()
    assert len(service.submitted) == 3


@pytest.mark.parametrize("change", [{"seed": 1}, {"shots": 10}, {"reuse_jobs": False}])
def test_another_request_is_another_job(service, change):
    run()
    restart()
    run(**change)
    assert len(service.submitted) == 2


@pytest.mark.parametrize("new_process", [True, False])
@pytest.mark.parametrize("fate", [KeyboardInterrupt(), ConnectionError("Connection reset"), "LOST"])
def test_an_interrupted_job_is_collected(service, fate, new_process):
    service.fates = [fate]
    with pytest.raises(KeyboardInterrupt if isinstance(fate, KeyboardInterrupt) else ServiceError):
        run()
    if new_process:
        restart()
    np.testing.assert_allclose(run(), EXACT, atol=0.12)
    assert len(service.submitted) == 1


@pytest.mark.parametrize(
    ("fate", "message"), [("ERROR", "job1 failed.*warm"), ("CANCELLED", "job1 was cancelled")]
)
def test_only_the_lost_job_of_a_split_pass_is_resubmitted(service, monkeypatch, fate, message):
    monkeypatch.setattr(options, "MAX_JOB_EXECUTIONS", 2 * 1024)
    service.fates = ["DONE", fate]
    with pytest.raises(ServiceError, match=message):
        run()
    assert [job.executions for job in service.submitted] == [2 * 1024] * 3
    restart()
    np.testing.assert_allclose(run(), EXACT, atol=0.12)
    assert len(service.submitted) == 4


def test_a_job_that_the_service_forgot_is_resubmitted(service):
    run()
    service.submitted.clear()
    restart()
    np.testing.assert_allclose(run(), EXACT, atol=0.12)
    assert len(service.submitted) == 1


@pytest.mark.parametrize("stage", ["sign in", "wait", "fail"])
def test_credentials_appear_nowhere(service, monkeypatch, caplog, stage):
    leak = RuntimeError(f"Refused {TOKEN} with Bearer hush1 for crn:v1:hush2 via https://me:hush3@proxy")

    def refuse():
        raise leak

    if stage == "sign in":
        monkeypatch.setattr(runtime, "QiskitRuntimeService", refuse)
    service.fates = [leak if stage == "wait" else "ERROR"]
    with pytest.raises(ServiceError) as caught:
        run()
    records = [path.read_text() for path in journal.folder().glob("*")]
    shown = "".join([*traceback.format_exception(caught.value), caplog.text, *records])
    assert TOKEN not in shown
    assert "hush" not in shown


def test_an_unknown_device_lists_the_known_ones():
    with pytest.raises(ValueError, match="It has: ibm_manila"):
        run(name="ibm_nowhere")


def test_a_real_calibration_submits_nothing(service):
    assert calibrated_noise("ibm_manila", [0, 1]) == calibrated_noise("fake_manila", [0, 1])
    assert not service.submitted
