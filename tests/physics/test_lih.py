from functools import cache

import numpy as np
import pennylane as qml
import pytest
import torch
from scipy.optimize import minimize

from qtorch import QuantumLayer
from qtorch.physics.lih import LiH


@cache
def lih(bond_length, qubits):
    system = LiH(bond_length, qubits)
    system.setup()
    return system


def matrix(system):
    return system.hamiltonian().pauli_rep.to_mat(range(system.wires))


@pytest.mark.parametrize(
    ("bond_length", "qubits", "ground", "hartree_fock", "all_zero", "terms"),
    [
        (1.2, 4, -7.85069838, -7.83561583, -7.24048259, 100),
        (2.2, 4, -7.84487912, -7.80799440, -7.48164356, 100),
        (3.4, 4, -7.78908893, -7.67006040, -7.52655894, 100),
        (2.2, 6, -7.84487912, -7.80799440, -6.89456407, 118),
    ],
)
def test_matches_the_published_hamiltonians(bond_length, qubits, ground, hartree_fock, all_zero, terms):
    system = lih(bond_length, qubits)
    assert system.exact_energies() == pytest.approx([ground], abs=1e-6)
    assert system.hartree_fock_energy() == pytest.approx(hartree_fock, abs=1e-6)
    assert matrix(system)[0, 0] == pytest.approx(all_zero, abs=1e-6)
    assert len(system.hamiltonian().pauli_rep) == terms
    # No state with another number of electrons lies lower, so a free circuit may be trusted.
    assert np.linalg.eigvalsh(matrix(system))[0] == pytest.approx(ground, abs=1e-6)


def test_spectrum_matches_pennylanes_own_hartree_fock():
    molecule = qml.qchem.Molecule(["Li", "H"], np.array([[0, 0, 0], [0, 0, 1.6]]), unit="angstrom")
    fermionic = qml.qchem.fermionic_hamiltonian(molecule, core=[0], active=[1, 2, 5])()
    expected = np.linalg.eigvalsh(qml.jordan_wigner(fermionic, ps=True).to_mat(range(6)))
    np.testing.assert_allclose(np.linalg.eigvalsh(matrix(lih(1.6, 6))), expected, atol=1e-6)


def test_both_mappings_have_the_same_nine_levels():
    levels = lih(2.2, 4).exact_energies(20)
    assert len(levels) == 9
    np.testing.assert_allclose(levels, lih(2.2, 6).exact_energies(20), atol=1e-9)


def test_a_stretched_bond_gives_two_free_atoms():
    # The Hartree-Fock energies of Li and H in STO-3G. Each has one active electron, so no correlation.
    assert lih(30, 4).exact_energies()[0] == pytest.approx(-7.315526 - 0.466582, abs=2e-4)
    energies = [lih(bond_length, 4).hartree_fock_energy() for bond_length in (3.4, 5, 30)]
    assert energies == sorted(energies)
    assert energies[-1] < -7.5


@pytest.mark.parametrize("qubits", [4, 6])
def test_uccsd_goes_from_hartree_fock_to_the_ground_state(qubits):
    system = lih(2.2, qubits)
    trial, hamiltonian = system.trial_state(), system.hamiltonian()

    def circuit(inputs):
        trial.circuit(inputs)
        return qml.expval(hamiltonian)

    layer = QuantumLayer(circuit, {})

    def energy_and_gradient(values):
        angles = torch.tensor(values, requires_grad=True)
        energy = layer(angles)
        return energy.item(), torch.autograd.grad(energy, angles)[0].numpy()

    assert layer(trial.angles).item() == pytest.approx(system.hartree_fock_energy(), abs=1e-9)
    best = minimize(energy_and_gradient, trial.angles.numpy(), jac=True)
    assert best.fun == pytest.approx(system.exact_energies()[0], abs=1e-7)


def test_saved_integrals_restore_the_hamiltonian():
    copy = LiH(2.2, 4)
    copy.load_state_dict(lih(2.2, 4).state_dict())
    np.testing.assert_array_equal(matrix(copy), matrix(lih(2.2, 4)))


@pytest.mark.parametrize(
    "settings",
    [
        {"qubits": 5},
        {"qubits": 4.5},
        {"bond_length": 0},
        {"bond_length": float("nan")},
        {"bond_length": "far"},
    ],
)
def test_refuses_bad_settings(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        LiH(**settings)
