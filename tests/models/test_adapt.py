import io
from functools import cache
from itertools import islice

import numpy as np
import pennylane as qml
import pytest
import torch

from qtorch import QuantumLayer
from qtorch.backends import NativeBackend
from qtorch.models.adapt import AdaptVQE, bfgs
from qtorch.models.adapt.measurement import Measurement
from qtorch.models.adapt.simulator import Simulator
from qtorch.physics.shell import ShellModel

TARGETS = {
    "ckpot": {"6Be": 1e-8, "6Li": 1e-7, "8Be": 1e-7, "10Be": 1e-7, "13C": 1e-7},
    "usdb": {"18O": 1e-6, "19O": 1e-6, "20O": 1e-6, "22O": 1e-6, "20Ne": 1e-5, "22Ne": 2e-2, "24Ne": 2e-2},
    "kb3g": {"42Ca": 1e-8, "44Ca": 1e-2, "46Ca": 1e-2, "48Ca": 1e-2, "50Ca": 1e-2, "44Ti": 1e-2},
}


@cache
def nucleus(name, interaction=None):
    system = ShellModel(name, interaction)
    system.setup()
    return system


def solve(system, **options):
    model = AdaptVQE(system, **options)
    return model, list(model.steps())


def energies(model):
    return [model.system.energy(ansatz.amplitudes(model.system)) for ansatz in model.levels]


@pytest.mark.parametrize(("file", "name"), [(file, name) for file in TARGETS for name in TARGETS[file]])
def test_real_interactions_reach_their_targets(real_data, file, name):
    system, target = nucleus(name, real_data / "interactions" / f"{file}.snt"), TARGETS[file][name]
    model, _ = solve(system, target_error=target)
    assert -1e-12 < 1 - energies(model)[0] / system.exact_energies()[0] <= target


@pytest.mark.parametrize(("file", "name"), [("ckpot", "6Li"), ("usdb", "18F")])
def test_a_stall_in_an_excited_state_leads_to_a_restart(real_data, file, name):
    system = nucleus(name, real_data / "interactions" / f"{file}.snt")
    ground, *excited = system.exact_energies(10)
    assert min(abs(energies(solve(system, restarts=0)[0])[0] - np.array(excited))) < 1e-9
    assert energies(solve(system)[0]) == pytest.approx([ground], rel=1e-8)


@pytest.mark.parametrize("target", [1, 0.1, 0.03])
@pytest.mark.parametrize(("file", "name"), [("ckpot", "6Li"), ("kb3g", "42Sc"), ("usdb", "19O")])
def test_a_loose_target_still_ends_in_the_right_states(real_data, file, name, target):
    system = nucleus(name, real_data / "interactions" / f"{file}.snt")
    model, _ = solve(system, target_error=target, states=2)
    for ansatz, exact in zip(model.levels, system.exact_states(2)[1], strict=True):
        state = ansatz.amplitudes(system)
        assert (state @ exact) ** 2 > 0.9
        assert system.spin(state) == pytest.approx(system.spin(exact), abs=0.5)


@pytest.mark.parametrize(
    "name", ["4He", "5Li", "6Li", "7Li", "8He", "14C", "15N", "16O", "19O", "38K", "42Sc"]
)
def test_the_three_lowest_levels(name):
    model, _ = solve(system := nucleus(name), states=3)
    assert energies(model) == pytest.approx(system.exact_energies(3), rel=1e-7)


@pytest.mark.parametrize("options", [{"max_layers": 12}, {"ansatz": "ucc"}, {"max_layers": 0}])
def test_the_circuit_and_the_fast_basis_agree(options):
    model, _ = solve(system := nucleus("7Li"), **options)
    (ansatz,) = model.levels
    prepare, expected = ansatz.circuit, np.zeros(2**system.wires)
    expected[[int(f"{each:012b}"[::-1], 2) for each in system.space.basis]] = ansatz.amplitudes(system)

    @qml.qnode(qml.device("default.qubit", wires=system.wires))
    def state(inputs):
        prepare(inputs)
        return qml.state()

    angles = ansatz.angles.detach()
    np.testing.assert_allclose(state(angles.numpy()), expected, atol=1e-12)
    np.testing.assert_allclose(QuantumLayer(state, {})(angles), expected, atol=1e-12)


def test_gradients_match_differences():
    system, random = nucleus("9Be"), np.random.default_rng(0)
    pool, avoided = system.space.pool, system.exact_states()[1]

    def simulator(layers):
        built = Simulator(system, int(system.space.basis[7]), avoided, 5.0)
        for excitation in layers:
            built.append(excitation)
        return built

    layers, angles = pool[random.integers(len(pool), size=60)].tolist(), random.normal(size=60)
    objective = simulator(layers).objective
    differences = [
        (objective(angles + step)[0] - objective(angles - step)[0]) / 2e-5 for step in 1e-5 * np.eye(60)
    ]
    np.testing.assert_allclose(objective(angles)[1], differences, atol=1e-7)
    appended = [simulator([*layers, row]).objective(np.append(angles, 0))[1][-1] for row in pool.tolist()]
    np.testing.assert_allclose(simulator(layers).survey(angles).gradients, appended, atol=1e-12)
    assert np.count_nonzero(appended) > len(pool) / 2


def test_a_bordered_inverse_is_the_inverse_of_the_larger_hessian():
    root = np.random.default_rng(0).normal(size=(5, 12))
    hessian, inverse = root @ root.T, np.zeros(0)
    for size in range(1, 6):
        inverse = bfgs.bordered(inverse, hessian[size - 1, :size].copy())
    np.testing.assert_allclose(inverse, np.linalg.inv(hessian)[np.tril_indices(5)])


def test_the_exact_energy_only_stops_the_run():
    short, long = (solve(nucleus("8Be"), target_error=target)[0].levels[0] for target in (1e-2, 0))
    assert 0 < len(short.angles) < len(long.angles)
    assert short.excitations.tolist() == long.excitations[: len(short.angles)].tolist()


def test_max_layers_ends_a_run_whose_energy_has_only_fallen():
    model, steps = solve(nucleus("20Ne"), max_layers=20)
    assert [step["layers"] for step in steps] == list(range(21))
    assert (np.diff([step["energy"] for step in steps]) < 0).all()
    assert (steps[-1]["energy"], steps[-1]["cnots"]) == pytest.approx(
        (*energies(model), model.levels[0].cnots)
    )


@pytest.mark.parametrize("name", ["7Li", "9Be", "19O"])
def test_levels_that_stop_short_are_in_order(name):
    found = energies(solve(nucleus(name), states=6, max_layers=2)[0])
    assert found == sorted(found)


def test_a_start_with_two_particle_two_hole_admixtures():
    system = nucleus("20O")
    model, steps = solve(system, start="2p2h")
    (ansatz,) = model.levels
    first = ansatz.excitations[: steps[0]["layers"]]
    assert len(first) > 1
    assert {tuple(row) for row in (ansatz.determinant >> first & 1).tolist()} <= {(0, 0, 1, 1), (1, 1, 0, 0)}
    assert steps[0]["energy"] < system.operator.diagonal.min() - 1
    assert energies(model) == pytest.approx(system.exact_energies(), rel=1e-8)


def test_ucc_is_exact_for_two_nucleons_and_gains_from_trotter_steps():
    assert energies(solve(nucleus("18O"), ansatz="ucc")[0]) == pytest.approx(nucleus("18O").exact_energies())
    one, two = (energies(solve(nucleus("8Be"), ansatz="ucc", trotter_steps=steps)[0])[0] for steps in (1, 2))
    assert nucleus("8Be").exact_energies()[0] - 1e-9 < two < one - 0.01


def test_a_given_determinant_is_the_start():
    assert solve(nucleus("6Li"), occupied=[3, 6], max_layers=1)[0].levels[0].determinant == 2**3 + 2**6


@pytest.mark.parametrize("name", ["14C", "7Li"])
def test_resuming_at_any_step_gives_the_same_numbers(name):
    whole, steps = solve(nucleus(name), states=3)
    for stop in range(1, len(steps) + 1, 1 + len(steps) // 20):
        first, second, stream = (
            AdaptVQE(whole.system, states=3),
            AdaptVQE(whole.system, states=3),
            io.BytesIO(),
        )
        before = list(islice(first.steps(), stop))
        torch.save(first.progress(), stream)
        stream.seek(0)
        second.restore(torch.load(stream, weights_only=True))
        assert before + list(second.steps()) == steps
        torch.testing.assert_close(second.state_dict(), whole.state_dict(), rtol=0, atol=0)


def test_progress_that_does_not_fit_its_circuit_is_refused():
    model = AdaptVQE(nucleus("8Be"))
    list(islice(model.steps(), 4))
    progress = model.progress()
    progress["growing"][0].pop()
    with pytest.raises(ValueError, match="do not fit"):
        model.restore(progress)


@pytest.mark.parametrize("encoding", ["jordan_wigner", "binary"])
def test_a_backend_measures_the_same_energies(encoding):
    model, _ = solve(system := nucleus("6He"), states=2, max_layers=1)
    exact = Measurement("default.qubit", encoding)(system, model.levels)["backend"]
    assert [reading.energy for reading in exact] == pytest.approx(energies(model), abs=1e-9)
    sampled = Measurement(NativeBackend(2000, seed=0), encoding, repeats=16)(system, model.levels)["backend"]
    for (energy, error), expected in zip(sampled, energies(model), strict=True):
        assert abs(energy - expected) < 4 * error < 0.3


def test_the_bare_core_leaves_a_noisy_backend_nothing_to_measure():
    model, _ = solve(system := nucleus("4He"))
    assert Measurement(NativeBackend(noise={"two_wire": 0.01}))(system, model.levels) == {}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"target_error": -1}, "target_error must be at least 0"),
        ({"target_error": float("nan")}, "target_error must be a number"),
        ({"max_layers": 1.5}, "max_layers must be a whole number"),
        ({"states": 0}, "states must be"),
        ({"ansatz": "ucc", "start": "2p2h"}, "start must be"),
        ({"ansatz": "ucc", "trotter_steps": 10**9}, "Raise max_layers"),
        ({"occupied": [0, 1]}, "do not hold"),
        ({"occupied": [0, 99]}, "from 0 to 39"),
        ({"measurement": {"backend": "default.qubit"}}, "at most 24"),
    ],
)
def test_mistakes(options, cause):
    with pytest.raises(ValueError, match=cause):
        solve(nucleus("42Sc"), **options)
