"""The hardware path: the real Qiskit Runtime client, against a mock of IBM's service."""

import copy
import json
import os
import time
import traceback
from types import SimpleNamespace

import numpy as np
import pytest
from qiskit_ibm_runtime import QiskitRuntimeService
from qiskit_ibm_runtime.accounts import management

from qtorch.backends import IBMBackend, calibrated_noise
from qtorch.backends.device import Batch
from qtorch.backends.ibm import BudgetError, ServiceError, journal, modes, options, waiting
from qtorch.circuit.program import Angle, Operand, Program, Rotation, Term
from tests.backends.ibm_mock import DROP, KEY, restart, serving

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
SECONDS = 2 + COST * (250e-6 + 11e-6)  # On ibm_manila a reset and a reading take 11 µs.
TOO_LONG = {"status": "Cancelled", "reason": "RAN TOO LONG", "reason_code": 1305}
USED_UP = {"usage_limit_reached": True, "usage_limit_seconds": 600, "usage_consumed_seconds": 600}


@pytest.fixture(autouse=True)
def cloud(monkeypatch, tmp_path):
    with serving(monkeypatch, tmp_path / "jobs") as cloud:
        yield cloud


def run(**arguments):
    return IBMBackend(**arguments).run([Batch(PROGRAM, ANGLES)])[0]


def assert_right(values):
    np.testing.assert_allclose(values, EXACT, atol=0.12)


def failing(status, method, start, times=10**6):
    """A fault for the first so many requests whose path starts like this."""
    left = iter(range(times))

    def fault(used, path):
        return status if used == method and path.startswith(start) and next(left, None) is not None else None

    return fault


@pytest.mark.parametrize("resilience", [0, 1, 2])
def test_a_pass_is_one_job_of_the_announced_size(cloud, caplog, resilience):
    device = IBMBackend(resilience_level=resilience, shots=2000)
    outputs = device.run([Batch(PROGRAM, ANGLES), Batch(PROGRAM, ANGLES[:1])])
    np.testing.assert_allclose(np.vstack(outputs), EXACT[[0, 1, 2, 0]], atol=0.1)
    (job,) = cloud.jobs
    assert device.spent == job.executions
    assert device.seconds == pytest.approx(2 + job.executions * 261e-6, rel=0.01)
    assert device.seconds < job.request["cost"] <= 3 * device.seconds + 11
    assert caplog.text.index(f"Submitting {job.executions:,} executions") < caplog.text.index("job0")
    restart()
    assert (device.run([Batch(PROGRAM, ANGLES), Batch(PROGRAM, ANGLES[:1])])[0] == outputs[0]).all()
    assert len(cloud.jobs) == 1


def test_backends_and_their_copies_share_the_budget(cloud):
    first = IBMBackend(budget=2 * COST)
    copied = copy.deepcopy(first)
    first.run([Batch(PROGRAM, ANGLES)])
    run(budget=2 * COST, seed=1)
    with pytest.raises(BudgetError, match="needs 6,144 executions, and 0 of the budget of 12,288"):
        copied.run([Batch(PROGRAM, ANGLES)])
    assert len(cloud.jobs) == 2


def test_the_default_budget_stops_a_large_pass_before_signing_in(cloud):
    with pytest.raises(BudgetError, match="500,000"):
        run(shots=100_000)
    assert not cloud.requests


def test_many_small_jobs_meet_the_limit_on_seconds(cloud):
    for _ in range(4):
        run(shots=1, max_seconds=10)
    with pytest.raises(BudgetError, match=r"of the limit of 10 s.*backend.max_seconds=12\b"):
        run(shots=1, max_seconds=10)
    assert [job.request["cost"] for job in cloud.jobs] == [10, 7, 5, 3]


def test_the_default_seconds_stop_a_pass_on_a_slow_device(cloud):
    cloud.free.queues["ibm_miami"] = 0
    with pytest.raises(BudgetError, match="needs 303 s with its margin, and 180 s"):  # 60,000 times 4 ms.
        run(shots=10_000)
    assert not cloud.jobs


def test_the_bill_replaces_the_estimate(cloud):
    cloud.next_jobs = [{"billed": 19}]
    run(max_seconds=20)
    assert IBMBackend().seconds == pytest.approx(19)
    with pytest.raises(BudgetError):
        run(max_seconds=20)


def test_the_jobs_of_a_pass_share_the_seconds_that_are_left(cloud, monkeypatch):
    monkeypatch.setattr(options, "MAX_JOB_EXECUTIONS", 2 * 1024)
    assert_right(run(max_seconds=20))
    assert [job.request["cost"] for job in cloud.jobs] == [6, 6, 6]


def test_a_job_that_ran_too_long_is_repeated_only_with_a_higher_limit(cloud):
    cloud.next_jobs = [{"states": [TOO_LONG]}]
    with pytest.raises(ServiceError, match=r"longer than the 21 s.*max_seconds above 180"):
        run()
    assert IBMBackend().seconds == pytest.approx(21)
    restart()
    with pytest.raises(BudgetError, match="stopped again"):
        run()
    assert_right(run(max_seconds=200))
    assert [job.request["cost"] for job in cloud.jobs] == [21, 200]


@pytest.mark.parametrize("name", [None, "ibm_manila"])
@pytest.mark.parametrize("named", [None, "auto"])
def test_the_free_plan_is_used_and_announced(cloud, caplog, monkeypatch, name, named):
    cloud.instances.insert(0, cloud.paid)
    if named:
        monkeypatch.setenv("QISKIT_IBM_INSTANCE", named)
    run(name=name)
    assert cloud.jobs[0].instance is cloud.free
    assert "to ibm_manila on instance 'study' (open plan, free)" in caplog.text


@pytest.mark.parametrize("pricing", ["paygo", "subscription", "unknown"])
def test_a_paid_plan_must_be_named(cloud, pricing):
    cloud.paid.pricing = pricing
    cloud.instances.append(cloud.paid)
    with pytest.raises(ValueError, match=r"no device 'ibm_miami'.*has: ibm_manila.*QISKIT_IBM_INSTANCE"):
        run(name="ibm_miami")
    cloud.instances.remove(cloud.free)
    restart()
    with pytest.raises(ValueError, match=r"no free instance.*'grant'.*QISKIT_IBM_INSTANCE"):
        run()
    assert not cloud.jobs


@pytest.mark.parametrize("way", ["name", "crn", "saved instance", "saved plan"])
def test_a_named_paid_plan_is_used_and_announced(cloud, caplog, monkeypatch, tmp_path, way):
    cloud.instances.append(cloud.paid)
    if way.startswith("saved"):
        monkeypatch.setattr(management, "_DEFAULT_ACCOUNT_CONFIG_JSON_FILE", str(tmp_path / "account.json"))
        choice = {"instance": "grant"} if way == "saved instance" else {"plans_preference": ["Pay-As-You-Go"]}
        QiskitRuntimeService.save_account(token=KEY, url=os.environ["QISKIT_IBM_URL"], **choice)
        monkeypatch.delenv("QISKIT_IBM_TOKEN")
    else:
        monkeypatch.setenv("QISKIT_IBM_INSTANCE", getattr(cloud.paid, way))
    run(name="ibm_manila")
    assert cloud.jobs[0].instance is cloud.paid
    assert "instance 'grant' (pay-as-you-go plan, PAID)" in caplog.text


def test_a_wrong_instance_name_lists_the_right_ones(monkeypatch):
    monkeypatch.setenv("QISKIT_IBM_INSTANCE", "stduy")
    with pytest.raises(ValueError, match=r"no instance 'stduy'.*It has: instance 'study'"):
        run()


def test_no_account_says_how_to_get_one(monkeypatch, tmp_path):
    monkeypatch.setattr(management, "_DEFAULT_ACCOUNT_CONFIG_JSON_FILE", str(tmp_path / "account.json"))
    monkeypatch.delenv("QISKIT_IBM_TOKEN")
    with pytest.raises(ServiceError, match=r"no usable IBM account.*save_account"):
        run()


@pytest.mark.parametrize(
    ("usage", "message"),
    [
        (USED_UP, "has used up its time"),
        ({"usage_limit_seconds": 600, "usage_consumed_seconds": 597}, "has only 3 s left"),
    ],
)
def test_a_plan_without_enough_time_gets_no_job(cloud, usage, message):
    cloud.free.usage = usage
    with pytest.raises(BudgetError, match=message):
        run()
    assert not cloud.jobs


def test_the_wait_ends_when_the_plan_runs_out(cloud, caplog):
    def use_up(method, path):
        if ("GET", "/instances/usage") in cloud.requests[:-1]:  # Only our own first look finds time left.
            cloud.free.usage = USED_UP

    cloud.fault, cloud.next_jobs = use_up, [{"states": ["Queued"]}]
    with pytest.raises(ServiceError, match=r"job0 cannot start.*stays in IBM's queue"):
        run()
    assert "met its usage limit" in caplog.text
    assert "hush" not in caplog.text


def test_the_wait_shows_the_queue(cloud, caplog):
    cloud.next_jobs = [{"states": ["Queued", "Queued", "Running", "Completed"]}]
    assert_right(run())
    assert caplog.text.count("job0 is queued on ibm_manila. The device is active, with 40 in its queue.") == 1
    assert "job0 is running" in caplog.text


@pytest.mark.parametrize("status", [429, 503, DROP])
@pytest.mark.parametrize(
    ("method", "path"), [("GET", "/jobs/job0"), ("GET", "/backends"), ("POST", "/jobs"), ("POST", "/v3")]
)
def test_a_passing_fault_is_ridden_out(cloud, status, method, path):
    cloud.fault = failing(status, method, path, times=2)
    assert_right(run())
    assert (len(cloud.jobs), IBMBackend().spent) == (1, COST)


@pytest.mark.parametrize("reply", [400, 500, 524, DROP])
def test_a_job_whose_reply_is_lost_is_found_and_not_sent_again(cloud, reply):
    cloud.next_jobs = [{"reply": reply} for _ in range(6)]
    assert_right(run(budget=COST))
    assert len(cloud.jobs) == 1


@pytest.mark.parametrize(("status", "attempts"), [(400, 1), (500, 3)])
def test_a_refused_job_costs_nothing(cloud, status, attempts):
    cloud.fault = failing(status, "POST", "/jobs")
    with pytest.raises(ServiceError, match=f"HTTP {status}: Trouble.*lists no such job"):
        run()
    assert (cloud.requests.count(("POST", "/jobs")), IBMBackend().spent) == (attempts, 0)


@pytest.mark.parametrize(
    ("copies", "final", "billed"),
    [(["Queued", "Queued"], ["Cancelled"] * 2, 1), (["Running", "Completed"], ["Cancelled", "Completed"], 3)],
)
def test_copies_of_a_job_are_cancelled_or_counted(cloud, caplog, copies, final, billed):
    def multiply(method, path):
        while (method, path) == ("GET", "/jobs") and copies:
            cloud.accept(cloud.free, cloud.jobs[0].request, states=[copies.pop(0)])

    cloud.fault = multiply
    assert_right(run())
    assert [job.state["status"] for job in cloud.jobs[1:]] == final
    assert IBMBackend().spent == billed * COST
    assert "Cancelled job job1, a copy of" in caplog.text


def test_a_rerun_replays_repeats_for_free_and_then_goes_on(cloud):
    first, second = run(), run()
    assert (first != second).any()
    restart()
    assert (run(budget=0, max_seconds=0) == first).all()
    assert (run(budget=0) == second).all()
    run()
    assert len(cloud.jobs) == 3


@pytest.mark.parametrize("change", [{"seed": 1}, {"shots": 10}, {"reuse_jobs": False}])
def test_another_request_is_another_job(cloud, change):
    run()
    restart()
    run(**change)
    assert len(cloud.jobs) == 2


@pytest.mark.parametrize("new_process", [True, False])
def test_an_interrupted_job_is_collected(cloud, monkeypatch, caplog, new_process):
    def interrupt(_):
        raise KeyboardInterrupt

    cloud.next_jobs = [{"states": ["Queued", "Completed"]}]
    monkeypatch.setattr(waiting, "time", SimpleNamespace(monotonic=time.monotonic, sleep=interrupt))
    with pytest.raises(KeyboardInterrupt):
        run()
    assert "not cancelled: job0" in caplog.text
    if new_process:
        restart()
    assert_right(run())
    assert len(cloud.jobs) == 1


@pytest.mark.parametrize("reply", [200, DROP])
def test_a_job_is_collected_from_the_instance_that_has_it(cloud, monkeypatch, reply):
    cloud.instances.append(cloud.paid)
    monkeypatch.setenv("QISKIT_IBM_INSTANCE", "grant")
    cloud.next_jobs, cloud.fault = [{"reply": reply}], failing(429, "GET", "/jobs")
    with pytest.raises(ServiceError, match="HTTP 429"):
        run(name="ibm_manila")
    monkeypatch.delenv("QISKIT_IBM_INSTANCE")
    restart()
    with pytest.raises(ServiceError, match=r"Could not look up.*HTTP 429"):
        run(name="ibm_manila")
    cloud.fault = lambda *_: None
    assert_right(run(name="ibm_manila"))
    assert [job.instance for job in cloud.jobs] == [cloud.paid]


@pytest.mark.parametrize("job_id", ["job0", None])
def test_a_journal_of_release_0_2_is_collected(cloud, job_id):
    cloud.instances.append(cloud.paid)
    run()
    (record,) = journal.folder().iterdir()
    record.unlink()
    cloud.jobs[0].instance, cloud.jobs[0].request["tags"] = cloud.paid, ["qtorch", "qtorch-1"]
    cloud.accept(cloud.paid, cloud.jobs[0].request, states=["Queued"])
    entry = {"tag": "qtorch-1", "device": "ibm_manila", "executions": COST, "submitted": "", "job_id": job_id}
    # The name under which that release stores this request. It rests on the repr of the circuit's classes.
    (journal.folder() / "3464f6b9a93ce0f0938b519c041dfefe-0-0.json").write_text(json.dumps(entry))
    restart()
    assert_right(run(budget=0))
    assert [job.state["status"] for job in cloud.jobs] == ["Completed", "Cancelled"]


def test_a_job_of_another_account_is_not_taken_for_lost(cloud):
    run()
    cloud.free.name = "other"
    restart()
    with pytest.raises(ServiceError, match=r"instance that this account does not have.*delete .*\.json"):
        run()
    assert len(cloud.jobs) == 1


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({"status": "Failed", "reason": "Warm qubits", "reason_code": 1517}, r"job1 failed .*1517; Warm"),
        ({"status": "Cancelled", "reason": "Cost limit reached"}, r"job1 was cancelled \(Cost limit reached"),
        ("Cancelled", r"job1 was cancelled\. "),
    ],
)
def test_only_the_lost_job_of_a_split_pass_is_resubmitted(cloud, monkeypatch, state, message):
    monkeypatch.setattr(options, "MAX_JOB_EXECUTIONS", 2 * 1024)
    cloud.next_jobs = [{}, {"states": [state]}]
    with pytest.raises(ServiceError, match=message):
        run()
    assert [job.executions for job in cloud.jobs] == [2 * 1024] * 3
    restart()
    assert_right(run())
    assert len(cloud.jobs) == 4


def test_a_job_that_the_service_forgot_is_resubmitted(cloud, caplog):
    run()
    cloud.jobs.clear()
    restart()
    assert_right(run())
    assert len(cloud.jobs) == 1
    assert "does not know the earlier job job0" in caplog.text


def test_a_missing_result_is_paid_for_again_only_on_request(cloud):
    cloud.next_jobs = [{"has_result": False}]
    for _ in range(2):
        restart()
        with pytest.raises(ServiceError, match=r"job0 has finished, but IBM returns no result") as caught:
            run()
    (record,) = journal.folder().iterdir()
    assert f"delete {record}" in str(caught.value)
    record.unlink()
    assert_right(run())
    assert len(cloud.jobs) == 2


@pytest.mark.parametrize(("mode", "opened"), [("job", 0), ("batch", 3), ("session", 1)])
def test_execution_modes(cloud, mode, opened):
    for _ in range(2):
        assert_right(run(mode=mode))
    assert any(each["accepting_jobs"] for each in cloud.sessions) == (mode == "session")
    cloud.next_jobs = [{"states": ["Failed"]}]
    with pytest.raises(ServiceError):
        run(mode=mode)
    assert [each["accepting_jobs"] for each in cloud.sessions] == [False] * opened


def test_a_session_is_bounded_and_its_idle_time_counts(cloud, monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(modes, "time", SimpleNamespace(monotonic=lambda: clock[0]))
    run()
    run(mode="session")
    assert cloud.sessions[0]["max_ttl"] == int(180 - SECONDS)
    clock[0] = 170
    with pytest.raises(BudgetError, match="2 s of the limit of 180 s are left"):
        run(mode="session")
    assert not cloud.sessions[0]["accepting_jobs"]
    with pytest.raises(BudgetError, match="a session lasts 3 s"):
        run(mode="session", session_seconds=3, max_seconds=500)


def test_an_expired_session_says_so(cloud):
    run(mode="session", session_seconds=30)
    cloud.sessions[0]["accepting_jobs"] = False
    with pytest.raises(ServiceError, match="ended session 0, which could last 30 s"):
        run(mode="session", session_seconds=30)
    assert (len(cloud.sessions), IBMBackend().spent) == (1, COST)


@pytest.mark.parametrize(
    ("method", "path"),
    [
        ("POST", "/identity"),
        ("GET", "/catalog"),
        ("GET", "/backends"),
        ("GET", "/backends/ibm_manila/configuration"),
        ("GET", "/instances"),
        ("POST", "/jobs"),
        ("GET", "/jobs/job0"),
        ("GET", "/jobs/job0/results"),
    ],
)
def test_credentials_appear_nowhere(cloud, caplog, recwarn, method, path):
    cloud.fault = failing(403, method, path)
    with pytest.raises(ValueError if path == "/catalog" else ServiceError) as caught:
        run(name="ibm_manila")
    records = [path.read_text() for path in journal.folder().glob("*")]
    shown = "".join([*traceback.format_exception(caught.value), caplog.text, *records, *map(str, recwarn)])
    assert KEY not in shown
    assert "hush" not in shown


def test_a_real_calibration_needs_no_named_plan_and_submits_nothing(cloud):
    cloud.instances = [cloud.paid]
    assert calibrated_noise("ibm_manila", [0, 1]) == calibrated_noise("fake_manila", [0, 1])
    assert not cloud.jobs
