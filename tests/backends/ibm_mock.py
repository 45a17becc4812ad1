"""IBM's web services on the loopback address, for the real Qiskit Runtime client to talk to.

The client is sent here by its own environment variables, so none of it is replaced. The replies follow the
client's source code, and are not recordings of IBM's service.
"""

import json
import socket
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from urllib.parse import parse_qs, urlsplit

import jwt
import numpy as np
from ibm_quantum_schemas.executor.version_2_0 import models
from qiskit import QuantumCircuit
from qiskit.quantum_info import Statevector
from qiskit_ibm_runtime.quantum_program.params_converters import QUANTUM_PROGRAM_PARAMS_CONVERTERS

from qtorch.backends.ibm import account, circuits, client, cost, modes

KEY = "made-up-key-for-this-test"
DROP = "drop"
"""A fault that closes the connection without a reply."""


@dataclass
class Instance:
    name: str
    plan: str
    pricing: str
    queues: dict
    """The jobs that wait on each of its devices"""
    usage: dict = field(default_factory=dict)

    @property
    def crn(self):
        return f"crn:v1:bluemix:public:quantum-computing:us-east:a/hush:{self.pricing}-{self.name}::"


@dataclass
class Job:
    id: str
    instance: Instance
    request: dict
    states: list
    """One for each look at the job. The last one stays"""
    billed: float | None = None
    has_result: bool = True

    @property
    def state(self):
        first = self.states[0]
        return {"status": first} if isinstance(first, str) else first

    @property
    def program(self):
        parameters = self.request["params"]
        converter = QUANTUM_PROGRAM_PARAMS_CONVERTERS[parameters["schema_version"]]
        return converter.decoder(converter.model.model_validate_json(json.dumps(parameters)))[0]

    @property
    def executions(self):
        program = self.program
        return program.shots * sum(item.size() for item in program.items)

    def described(self):
        shown = {key: self.request.get(key) for key in ("backend", "tags", "session_id")}
        return shown | {"id": self.id, "state": self.state, "program": {"id": self.request["program_id"]}}


class Cloud:
    """An account and its jobs. Tests change the attributes to say what happens next."""

    def __init__(self):
        self.free = Instance("study", "Open", "free", {"ibm_manila": 40})
        self.paid = Instance("grant", "Pay-As-You-Go", "paygo", {"ibm_manila": 40, "ibm_miami": 3})
        self.instances = [self.free]
        self.jobs, self.sessions, self.requests = [], [], []
        self.next_jobs = []
        """Changes to the next jobs' fields. The key `reply` is a fault that follows the job's acceptance"""
        self.fault = lambda method, path: None
        """Returns an HTTP status or `DROP` to fail a request before it has any effect"""

    def accept(self, instance, request, **changes):
        job = Job(f"job{len(self.jobs)}", instance, request, **{"states": ["Completed"]} | changes)
        self.jobs.append(job)
        return job

    def answer(self, method, path, query, crn, body):
        """The status and the body of the reply."""
        self.requests.append((method, path))
        if fault := self.fault(method, path):
            return fault, _refusal(1000, f"Trouble with {KEY}, Bearer hush, {crn} and https://me:hush@proxy")
        instance = next((each for each in self.instances if each.crn == crn), None)
        match method, path.strip("/").split("/"):
            case "POST", ["identity", "token"]:
                now = int(time.time())
                return 200, {"access_token": jwt.encode({"iat": now, "exp": now + 3600}, "x" * 32)}
            case "POST", ["v3", "resources", "search"]:
                return 200, {"items": [_resource(*each) for each in enumerate(self.instances)]}
            case "GET", ["catalog", index]:
                each = self.instances[int(index)]
                plan = {"overview_ui": {"en": {"display_name": each.plan}}}
                return 200, plan | {"metadata": {"pricing": {"type": each.pricing}}}
            case "GET", ["instances", "usage"]:
                return 200, instance.usage
            case "GET", ["backends"]:
                online = {"status": {"name": "online"}}
                listed = [online | {"name": name, "queue_length": n} for name, n in instance.queues.items()]
                return 200, {"devices": listed}
            case "GET", ["backends", name, "status"]:
                return 200, {"state": True, "status": "active", "length_queue": instance.queues[name]}
            case "GET", ["backends", name, part]:
                return 200, _snapshot(name, "conf" if part == "configuration" else "props")
            case "POST", ["sessions"]:
                self.sessions.append(body | {"accepting_jobs": True})
                return 200, {"id": str(len(self.sessions) - 1)}
            case "PATCH", ["sessions", index]:
                self.sessions[int(index)] |= body
                return 204, ""
            case "POST", ["jobs"]:
                if "session_id" in body and not self.sessions[int(body["session_id"])]["accepting_jobs"]:
                    return 409, _refusal(1217, "Session has been closed.")
                changes = self.next_jobs.pop(0) if self.next_jobs else {}
                reply = changes.pop("reply", 200)
                job = self.accept(instance, body, **changes)
                return reply, {"id": job.id, "backend": body["backend"]} if reply == 200 else "<html>"
            case "GET", ["jobs"]:
                own = [job for job in self.jobs if job.instance is instance]
                found = [job.described() for job in own if set(query["tags"]) <= set(job.request["tags"])]
                return 200, {"jobs": found if "sort" in query else found[::-1], "count": len(found)}
            case _, ["jobs", name, *part]:
                for job in self.jobs:
                    if job.id == name and job.instance is instance:
                        return _about(job, *part)
        return 404, _refusal(1291, "Not found.")


def _about(job, part=None):
    match part:
        case None:
            shown = job.described()
            job.states = job.states[1:] or job.states
            return 200, shown
        case "cancel":
            if job.state["status"] not in ("Queued", "Running"):
                return 409, _refusal(1306, "The job has ended.")
            job.states = ["Cancelled"]
            return 204, ""
        case "metrics":
            known = {"status": "complete", "qpu_charge_time_seconds": job.billed}
            return 200, {"usage": {"status": "pending"} if job.billed is None else known}
    return (200, _result(job)) if job.state["status"] == "Completed" and job.has_result else (204, "")


def _refusal(code, message):
    return {"errors": [{"code": code, "message": message}]}


def _resource(index, instance):
    known = {"crn": instance.crn, "name": instance.name, "tags": []}
    return known | {"service_plan_unique_id": str(index), "doc": {"extensions": {"allocated": True}}}


@cache
def _snapshot(name, kind):
    short = name.removeprefix("ibm_")
    path = files("qiskit_ibm_runtime") / "fake_provider" / "backends" / short / f"{kind}_{short}.json"
    return json.dumps(json.loads(path.read_text()) | {"backend_name": name})


def _result(job):
    """Shots of the circuits that were really sent, without noise. The same job always gives the same ones."""
    program, random, data = job.program, np.random.default_rng(int(job.id[3:])), []
    tensor = models.QuantumProgramResultItemModel.model_fields["results"].annotation.__args__[1]
    for item in program.items:
        if hasattr(item, "samplex"):
            item.samplex.finalize()
            arguments = item.samplex_arguments
            shape = arguments.shape
            # The twirls' axis comes first, and the arguments are the same along it.
            assert np.prod(item.shape) == item.shape[0] * np.prod(shape, dtype=int)
            drawn = [
                item.samplex.sample(arguments[index], num_randomizations=item.shape[0], rng=random)
                for index in np.ndindex(shape)
            ]
            outputs = {name: np.stack([each[name] for each in drawn], 1) for name in drawn[0]}
            outputs = {name: each.reshape(*item.shape, *each.shape[2:]) for name, each in outputs.items()}
            values = outputs.pop("parameter_values")
        else:
            outputs, values = {}, item.circuit_arguments
        outputs |= _shots(item.circuit, values, program.shots, random)
        results = {name: tensor.from_numpy(each) for name, each in outputs.items()}
        data.append(models.QuantumProgramResultItemModel(results=results, metadata={}))
    sent = job.request["params"]["quantum_program"]
    kept = {key: sent[key] for key in ("passthrough_data", "semantic_role")}
    return models.QuantumProgramResultModel(
        data=data, metadata={"chunk_timing": []}, **kept
    ).model_dump_json()


def _shots(circuit, values, shots, random):
    gates = [each for each in circuit.data if each.name != "barrier"]
    used = list(dict.fromkeys(qubit for each in gates for qubit in each.qubits))
    narrow, read = QuantumCircuit(len(used)), {}
    for each in gates:
        places = [used.index(qubit) for qubit in each.qubits]
        if each.name == "measure":
            read[each.clbits[0]] = places[0]
        else:
            narrow.append(each.operation, places)
    outcomes = np.zeros((*values.shape[:-1], shots), int)
    for index in np.ndindex(values.shape[:-1]):
        chances = Statevector(narrow.assign_parameters(values[index])).probabilities()
        outcomes[index] = random.choice(len(chances), shots, p=chances)
    return {
        register.name: (outcomes[..., None] >> [read[bit] for bit in register] & 1).astype(bool)
        for register in circuit.cregs
    }


class _Handler(BaseHTTPRequestHandler):
    def serve(self):
        address = urlsplit(self.path)
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, body = self.server.cloud.answer(
            self.command,
            address.path.removeprefix("/experimental"),
            parse_qs(address.query),
            self.headers["Service-CRN"],
            json.loads(sent) if sent.startswith(b"{") else None,
        )
        if status == DROP:
            return
        content = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PATCH = serve

    def log_message(self, *_):
        pass


def restart():
    """Forget all that a new process would not know."""
    modes.close_session()
    cost._ledgers.clear()
    circuits._seen.clear()
    for remembered in (account._account, account.instances, account.service, account.site):
        remembered.cache_clear()


@contextmanager
def serving(monkeypatch, folder):
    """A `Cloud` that IBM's client talks to, with its journal in `folder`. No other host can be reached."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.cloud, home = Cloud(), f"http://127.0.0.1:{server.server_port}"
        environment = {
            "QISKIT_IBM_TOKEN": KEY,
            "QISKIT_IBM_URL": f"{home}/experimental",  # The client leaves only such an address as it is.
            "IAM_URL": home,
            "GLOBAL_SEARCH_URL": home,
            "GLOBAL_CATALOG_URL": f"{home}/catalog",
            "USAGE_DATA_OPT_OUT": "True",  # Or the client reads the whole call stack for each request.
            "no_proxy": "127.0.0.1",
            "QTORCH_IBM_JOBS": str(folder),
        }
        for name, value in environment.items():
            monkeypatch.setenv(name, value)
        monkeypatch.delenv("QISKIT_IBM_INSTANCE", raising=False)
        resolve = socket.getaddrinfo

        def only_here(host, port, *rest, **options):
            assert (host, port) == server.server_address, f"The test tried to reach {host}."
            return resolve(host, port, *rest, **options)

        monkeypatch.setattr(socket, "getaddrinfo", only_here)
        monkeypatch.setattr(client, "RETRIES", client.RETRIES.new(backoff_factor=0))
        monkeypatch.setattr(client, "PAUSES", (0, 0, 0))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        restart()
        try:
            yield server.cloud
        finally:
            restart()
            server.shutdown()
