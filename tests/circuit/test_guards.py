"""Nothing that can change is frozen into a compiled circuit."""

import argparse
import enum
import functools
import itertools
import random
import time
from dataclasses import dataclass
from types import SimpleNamespace

import lightning
import numpy as np
import pandas as pd
import pennylane as qml
import pytest
import torch
from omegaconf import OmegaConf

from qtorch import QuantumLayer
from qtorch.backends import choice
from qtorch.checks import require_listable
from tests.reference import assert_matches, random_rows

ANGLE = 0.1
ROWS = torch.zeros(2, 1, dtype=torch.float64)


def rotated_by(angle):
    """A layer whose output is the cosine of ``angle()``."""

    def circuit(inputs):
        qml.RY(inputs[..., 0], 0)
        qml.RY(angle(), 0)
        return qml.expval(qml.Z(0))

    return QuantumLayer(circuit, {})


@pytest.fixture
def traces(monkeypatch):
    calls, original = [], choice.trace
    monkeypatch.setattr(choice, "trace", lambda *args: calls.append(1) or original(*args))
    return calls


@dataclass(slots=True)
class Slotted:
    value: float


class Settings:
    def __init__(self):
        self._value = 0.1

    @property
    def value(self):
        return self._value

    def __call__(self):
        return self.get()

    def get(self):
        return self.value


class Derived(Settings):
    def __call__(self):
        return super().__call__()


class Tuned(lightning.LightningModule):
    def __init__(self, a=0.1):
        super().__init__()
        self.save_hyperparameters()

    def angle(self):
        return self.hparams.a + self.current_epoch


def nonlocal_variable():
    value = 0.1

    def change():
        nonlocal value
        value = 0.9

    return lambda: value, change


def class_attribute():
    class Config:
        value = 0.1

    config = Config()
    return lambda: config.value, lambda: setattr(Config, "value", 0.9)


def held_in(holder, read, write):
    return lambda: (functools.partial(read, made := holder()), lambda: write(made))


def subclass_attribute():
    class Base(torch.nn.Module):
        value = 0.1

        def forward(self):
            return self.value

    class Block(Base):
        pass

    return Block(), lambda: setattr(Block, "value", 0.9)


def replaced_property():
    class Holder:
        value = property(lambda self: 0.1)

    holder = Holder()
    return lambda: holder.value, lambda: setattr(Holder, "value", property(lambda self: 0.9))


def assigned_defaults():
    def angle(value=0.1):
        return value

    return angle, lambda: setattr(angle, "__defaults__", (0.9,))


def shadowed_method():
    settings = Settings()
    return lambda: settings.get(), lambda: setattr(settings, "get", lambda: 0.9)


def cached_object():
    settings = functools.cache(lambda: SimpleNamespace(value=0.1))
    return lambda: settings().value, lambda: setattr(settings(), "value", 0.9)


def on_a_parameter():
    parameter = torch.nn.Parameter(torch.ones(()))
    parameter.angle = 0.1
    return lambda: parameter.angle, lambda: setattr(parameter, "angle", 0.9)


def in_module_containers():
    modules = torch.nn.ModuleDict({"a": torch.nn.ModuleList([torch.nn.Hardtanh(0.0, 0.1)])})
    parameters = torch.nn.ParameterList([torch.ones((), dtype=torch.float64)])
    return lambda: modules["a"][0](parameters[0]), lambda: setattr(modules["a"][0], "max_val", 0.9)


CHANGES = {
    "attribute of a parameter": on_a_parameter,
    "module containers": in_module_containers,
    "item of hparams": held_in(lambda: Tuned().hparams, lambda h: h["a"], lambda h: h.update(a=0.9)),
    "attribute on a subclass": subclass_attribute,
    "replaced property": replaced_property,
    "assigned defaults": assigned_defaults,
    "shadowed method": shadowed_method,
    "cached object": cached_object,
    "nonlocal": nonlocal_variable,
    "class attribute": class_attribute,
    "list": held_in(lambda: [[0.1]], lambda h: h[0][0], lambda h: h[0].__setitem__(0, 0.9)),
    "dict": held_in(lambda: {"a": 0.1}, lambda h: h.get("a"), lambda h: h.update(a=0.9)),
    "array": held_in(lambda: np.array([0.1]), lambda h: h[0], lambda h: h.fill(0.9)),
    "tensor": held_in(
        lambda: torch.tensor(0.1, dtype=torch.float64), lambda h: 1 * h, lambda h: h.data.fill_(0.9)
    ),
    "namespace": held_in(
        lambda: SimpleNamespace(a=0.1), lambda h: getattr(h, "ab"[0]), lambda h: vars(h).update(a=0.9)
    ),
    "slots": held_in(lambda: Slotted(0.1), lambda h: h.value, lambda h: setattr(h, "value", 0.9)),
    "callable object": held_in(Settings, lambda h: h(), lambda h: setattr(h, "_value", 0.9)),
    "super": held_in(Derived, lambda h: h(), lambda h: setattr(h, "_value", 0.9)),
    "hparams": lambda: ((made := Tuned()).angle, lambda: made.hparams.update(a=0.9)),
    "OmegaConf": held_in(
        lambda: OmegaConf.create({"a": [0.1]}), lambda h: h.a[0], lambda h: h.a.insert(0, 0.9)
    ),
    "argparse": held_in(lambda: argparse.Namespace(a=0.1), lambda h: h.a, lambda h: vars(h).update(a=0.9)),
    "pandas": held_in(lambda: pd.Series([0.1]), lambda h: h.iloc[0], lambda h: h.update(pd.Series([0.9]))),
    "method": lambda: ((made := Settings()).get, lambda: setattr(made, "_value", 0.9)),
}


NOT_KNOWN_TO_BE_PURE = {"cached object", "namespace", "OmegaConf", "pandas"}


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_is_seen_and_no_change_costs_no_trace(name, traces):
    angle, change = CHANGES[name]()
    layer = rotated_by(angle)
    for expected in (0.1, 0.9):
        for _ in range(3):
            assert layer(ROWS).tolist() == pytest.approx([np.cos(expected)] * 2)
        change()
    assert (layer.execution, len(traces)) == (
        ("replayed", 0) if name in NOT_KNOWN_TO_BE_PURE else ("compiled", 2)
    )


def test_a_value_that_changes_at_every_call_is_replayed_until_it_rests(traces):
    settings = SimpleNamespace(angle=0.0)
    layer = rotated_by(lambda: settings.angle)
    for step in range(30):
        settings.angle = step / 10
        assert layer(ROWS)[0].item() == pytest.approx(np.cos(step / 10))
    assert (layer.execution, len(traces)) == ("replayed", choice.RESTLESS_CALLS)
    assert "changes at every call" in layer.explain()
    for _ in range(choice.REPLAYED_CALLS):
        layer(ROWS)
    assert layer.execution == "compiled"


class Mode(enum.StrEnum):
    PLAIN = "plain"

    def angle(self):
        return ANGLE


@pytest.mark.parametrize("angle", [lambda: ANGLE, Mode.PLAIN.angle, lambda mode=Mode.PLAIN: mode.angle()])
def test_a_global_is_watched(angle, monkeypatch):
    layer = rotated_by(angle)
    layer(ROWS)
    monkeypatch.setitem(globals(), "ANGLE", 0.7)
    assert layer(ROWS)[0].item() == pytest.approx(np.cos(0.7))


def test_a_function_that_imports_is_replayed():
    def imported_angle():
        from math import tau as angle

        return angle

    assert "import statement" in rotated_by(imported_angle).explain(ROWS)


def test_a_file_is_read_on_every_call(tmp_path):
    path = tmp_path / "angle"
    layer = rotated_by(lambda: float(path.read_text()))
    for angle in (0.1, 0.9):
        path.write_text(str(angle))
        assert layer(ROWS)[0].item() == pytest.approx(np.cos(angle))


def test_a_function_that_counts_its_calls():
    calls = []
    layer = rotated_by(lambda: calls.append(1) or 0.1 * len(calls))
    assert [layer(ROWS)[0].item() for _ in range(3)] == pytest.approx(np.cos([0.1, 0.2, 0.3]))


def hamiltonian_of_a_tensor():
    coefficients = torch.tensor([1.0, 2.0], dtype=torch.float64)
    return qml.Hamiltonian(coefficients, [qml.Z(0), qml.Z(1)]), lambda _: coefficients.mul_(2)


@pytest.mark.parametrize(
    "make",
    [
        hamiltonian_of_a_tensor,
        lambda: (
            qml.Hamiltonian([1.0, 2.0], [qml.Z(0), qml.Z(1)]),
            lambda op: setattr(op, "data", (2.0, 4.0)),
        ),
        lambda: (qml.Z(0) + 2.0 * qml.Z(1) @ qml.Z(2), lambda op: setattr(op, "data", (5.0,))),
        lambda: (qml.Hermitian(np.diag([3.0, 1.0]), 0), lambda op: op.data[0].__imul__(2)),
    ],
)
def test_an_edited_observable_is_followed(make):
    observable, edit = make()

    def circuit(inputs):
        qml.RY(inputs[..., 0], 0)
        return qml.expval(observable)

    layer, node = QuantumLayer(circuit, {}), qml.QNode(circuit, qml.device("qtorch.qubit"))
    assert [layer(ROWS)[0].item(), node(ROWS)[0].item()] == pytest.approx([3, 3])
    edit(observable)
    assert [layer(ROWS)[0].item(), node(ROWS)[0].item()] == pytest.approx([6, 6])
    assert layer.execution == "compiled"


def test_a_hook_that_is_added_later_runs():
    identity = torch.nn.Identity()
    layer = rotated_by(lambda: identity(torch.tensor(0.1, dtype=torch.float64)))
    layer(ROWS)
    assert layer.execution == "compiled"
    with torch.nn.modules.module.register_module_forward_hook(
        lambda m, _, out: 9 * out if m is identity else out
    ):
        assert layer(ROWS)[0].item() == pytest.approx(np.cos(0.9))
    layer(ROWS)
    assert layer.execution == "compiled"


def test_a_fault_in_the_tracer_warns_once_and_the_numbers_stay_right(monkeypatch):
    monkeypatch.delattr(qml.StatePrep, "_preprocess")
    layer = rotated_by(lambda: 0.3)
    with pytest.warns(UserWarning, match="replays this circuit.*_preprocess") as warned:
        values = [layer(ROWS)[0].item() for _ in range(3)]
    assert len(warned) == 1
    assert values == pytest.approx([np.cos(0.3)] * 3)


class Hybrid(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.quantum = QuantumLayer(self.circuit, {"w": 1})
        self.scale, self.inner, self.steps = torch.nn.Parameter(torch.tensor(0.5)), torch.nn.Linear(1, 1), 0

    def circuit(self, inputs, w):
        qml.RY(self.scale, 0)
        qml.RY(self.inner(inputs)[0] * self.scale + (w if self.training else 0), 0)
        return qml.expval(qml.Z(0))

    def expected(self, inputs):
        return torch.cos(self.scale * (1 + self.inner(inputs)[:, 0]) + self.quantum.w * self.training)


def test_closed_over_parameters_train_without_retracing(traces):
    model, inputs = Hybrid().double(), random_rows(3, 1)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for _ in range(3):
        expected = torch.autograd.grad(model.expected(inputs).sum(), list(model.parameters()))
        optimizer.zero_grad()
        model.quantum(inputs).sum().backward()
        torch.testing.assert_close([each.grad for each in model.parameters()], expected)
        optimizer.step()
        model.steps += 1
    assert len(traces) == 1
    assert model.quantum.execution == "compiled"
    torch.testing.assert_close(model.eval().quantum(inputs), model.expected(inputs))


def own_generator():
    generator = np.random.default_rng(0)
    return lambda: generator.normal()


DRAWS = {
    "NumPy": lambda: lambda: np.random.rand(),  # noqa: NPY002
    "Python": lambda: lambda: random.random(),
    "torch": lambda: lambda: torch.rand((), dtype=torch.float64),
    "a generator": own_generator,
}


@pytest.mark.parametrize("name", DRAWS)
def test_random_draws_follow_the_seed_as_in_pennylane(name):
    def sequence(use):
        step = use(DRAWS[name]())
        for seed in (random.seed, np.random.seed, torch.manual_seed):
            seed(0)
        return [float(step()) for _ in range(3)]

    def through_layer(draw):
        layer = rotated_by(draw)
        assert "replayed" in layer.explain(ROWS)
        return lambda: layer(ROWS)[1]

    assert sequence(through_layer) == pytest.approx(np.cos(sequence(lambda draw: draw)))


@pytest.mark.parametrize(
    "source", [itertools.count(1).__next__, time.perf_counter_ns, lambda: np.random.default_rng().normal()]
)
def test_what_cannot_be_watched_runs_on_every_call(source):
    layer = rotated_by(lambda: float(source()))
    assert len({layer(ROWS)[0].item() for _ in range(3)}) == 3
    assert layer.execution == "replayed"


class Straight(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x: x.round())
    backward = staticmethod(lambda ctx, gradient: gradient)


READS = {
    "branch on an input": lambda x, w: w[0] if x[0] > 0 else w[1],
    "branch on a weight": lambda x, w: x[0] if w[0] > 3 else x[1],
    "max": lambda x, w: max(x) * w[0],
    "item": lambda x, w: x[0].item() * w[0],
    "tolist": lambda x, w: sum(x.tolist()) * w[0],
    "NumPy": lambda x, w: float(np.sin(x.detach().numpy()[0])) * w[0],
    "new tensor": lambda x, w: torch.tensor([x[0], x[1]]).sum() * w[0],
    "index by value": lambda x, w: w[int(x[0] > 0)],
    "mask": lambda x, w: x[x > 0].sum() * w[0],
    "custom gradient": lambda x, w: Straight.apply(x[0] * w[0]),
}


@pytest.mark.filterwarnings("ignore:Converting a tensor with requires_grad")
@pytest.mark.parametrize("name", READS)
def test_reading_a_value_gives_pennylanes_answer(name):
    angle = READS[name]

    def circuit(inputs, w):
        qml.RY(angle(inputs, w), 0)
        return qml.expval(qml.Z(0))

    layer = assert_matches(circuit, {"w": 2}, torch.tensor([[0.7, -0.4], [-0.9, 0.2]]), execution="replayed")
    assert "because it" in layer.explain()


def test_a_circuit_that_uses_our_argument_checks_is_compiled():
    def circuit(inputs, w):
        require_listable(1, "This circuit")
        qml.RY(inputs[0] * w, 0)
        return qml.expval(qml.Z(0))

    assert "is compiled" in QuantumLayer(circuit, {"w": 1}).explain(torch.ones(2, 1))
