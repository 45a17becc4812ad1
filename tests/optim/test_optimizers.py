"""What every optimiser promises."""

import copy
import io

import pennylane as qml
import pytest
import torch
from hydra.utils import instantiate

from qtorch import QuantumLayer, optim

ALL = [optim.LBFGS, optim.SPSA, optim.QNG, optim.COBYLA, optim.Powell, optim.NelderMead, optim.CMAES]
DERIVATIVE_FREE = [kind for kind in ALL if not kind.uses_gradients]
INPUTS = torch.linspace(-1, 1, 24).reshape(12, 2).flip(1) * torch.tensor([1.0, -2.0])


def circuit(inputs, weights):
    qml.AngleEmbedding(inputs, range(2), "Y")
    qml.BasicEntanglerLayers(weights, range(2), qml.RY)
    return qml.expval(qml.Z(0))


def network(weights=((0.3, 1.0), (1.2, 0.5))):
    return QuantumLayer(circuit, {"weights": (2, 2)}, {"weights": torch.tensor(weights)})


@pytest.fixture(scope="module")
def loss():
    """The squared error against a circuit of the same form, so that its minimum is zero."""
    targets = network(((1.0, 0.2), (0.4, 1.1)))(INPUTS).detach()
    return lambda model: (model(INPUTS) - targets).square().mean()


def build(kind, model):
    few = {"evaluations": 7} if issubclass(kind, optim.SearchOptimizer) else {}
    optimizer = kind(model.parameters(), **few)
    if hasattr(optimizer, "attach"):
        optimizer.attach(model)
    return optimizer


def run(optimizer, model, loss, steps, backward=True):
    def closure():
        optimizer.zero_grad()
        value = loss(model)
        if backward:
            value.backward()
        return value

    return [optimizer.step(closure).item() for _ in range(steps)]


@pytest.mark.parametrize("kind", ALL)
def test_fits_a_circuit(kind, loss):
    torch.manual_seed(0)
    model = network()
    before = loss(model).item()
    steps = 60 if kind.needs_fixed_objective else 250  # The others take small steps, meant for mini-batches.
    run(build(kind, model), model, loss, steps, backward=kind.uses_gradients)
    assert loss(model).item() < before / 20


@pytest.mark.parametrize("kind", ALL)
def test_a_saved_state_continues_the_same_path(kind, loss):
    model = network()
    optimizer = build(kind, model)
    run(optimizer, model, loss, 2)
    file = io.BytesIO()
    torch.save(optimizer.state_dict(), file)
    file.seek(0)
    twin = copy.deepcopy(model)
    resumed = build(kind, twin)
    resumed.load_state_dict(torch.load(file, weights_only=True))

    assert run(resumed, twin, loss, 3) == run(optimizer, model, loss, 3)
    assert torch.equal(twin.weights, model.weights)


@pytest.mark.parametrize("kind", [optim.SPSA, optim.CMAES])
def test_torch_seed_fixes_the_random_ones(kind, loss):
    def path(seed):
        torch.manual_seed(seed)
        model = network()
        return run(build(kind, model), model, loss, 4)

    assert path(0) == path(0) != path(1)


@pytest.mark.parametrize("kind", DERIVATIVE_FREE)
def test_frozen_parameters_stay(kind):
    frozen, free = torch.nn.Parameter(torch.ones(2), requires_grad=False), torch.nn.Parameter(torch.ones(()))
    torch.manual_seed(0)
    optimizer = kind([frozen, free])
    for _ in range(3):
        optimizer.step(lambda: frozen.square().sum() + free.square())
    assert frozen.tolist() == [1, 1]
    assert abs(free) < 1


@pytest.mark.parametrize("kind", DERIVATIVE_FREE)
def test_a_failed_trial_is_reported_and_undone(kind):
    point = torch.nn.Parameter(torch.ones(3))
    with pytest.raises(FloatingPointError, match="loss is nan"):
        kind([point]).step(lambda: 1.0 if point.eq(1).all() else float("nan"))
    assert point.tolist() == [1, 1, 1]


def test_spsa_does_not_depend_on_the_scale_of_the_loss():
    def final(scale):
        torch.manual_seed(0)
        point = torch.nn.Parameter(torch.ones(5, dtype=torch.float64))
        optimizer = optim.SPSA([point])
        for _ in range(10):
            optimizer.step(lambda: scale * point.square().sum())
        return point

    torch.testing.assert_close(final(1e-4), final(1e3))


def test_spsa_steps_stay_short_when_it_leaves_a_plateau():
    torch.manual_seed(0)
    point = torch.nn.Parameter(torch.ones(5))
    optimizer = optim.SPSA([point], lr=0.1, directions=1)
    optimizer.step(lambda: 1e-6 * point.sum())
    before = point.clone()
    optimizer.step(point.sum)
    assert 0.09 < (point - before).abs().max() <= 0.1


@pytest.mark.parametrize(
    ("kind", "setting"),
    [
        (optim.LBFGS, {"max_iter": 0}),
        (optim.SPSA, {"lr": 0}),
        (optim.SPSA, {"alpha": -1}),
        (optim.QNG, {"damping": 0}),
        (optim.QNG, {"momentum": 1}),
        (optim.COBYLA, {"evaluations": 0.5}),
        (optim.CMAES, {"initial_step": "wide"}),
    ],
)
def test_bad_settings_are_named(kind, setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        kind(network().parameters(), **setting)


@pytest.mark.parametrize("kind", DERIVATIVE_FREE)
def test_needs_a_closure_and_one_group(kind):
    first, second = torch.nn.Linear(1, 1).parameters()
    with pytest.raises(ValueError, match="closure"):
        kind([first]).step()
    with pytest.raises(ValueError, match="one group"):
        kind([{"params": [first]}, {"params": [second]}])


@pytest.mark.parametrize(
    ("name", "kind"),
    list(zip(["lbfgs", "spsa", "qng", "cobyla", "powell", "nelder_mead", "cma"], ALL, strict=True)),
)
def test_config_has_the_defaults_of_the_class(name, kind, configure):
    parameters = list(network().parameters())
    configured = instantiate(configure(f"optimizer={name}").optimizer, parameters, _convert_="all")
    assert type(configured) is kind
    assert configured.defaults == kind(parameters).defaults
