"""Qiskit's fake devices, simulated on only the qubits that a job uses.

Given a whole fake device, Qiskit rebuilds the noise of every qubit for each job, and its Estimator also
simulates every qubit. The noise on the qubits that remain is the same either way.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, lru_cache
from typing import Any

import numpy as np
from qiskit import QuantumCircuit
from qiskit.providers import BackendV2
from qiskit.transpiler import Target
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel
from qiskit_aer.noise.device import basic_device_gate_errors, basic_device_readout_errors
from qiskit_ibm_runtime import fake_provider
from qiskit_ibm_runtime.fake_provider.fake_backend import FakeBackendV2

from qtorch.backends.ibm import primitives
from qtorch.backends.ibm.options import Options
from qtorch.backends.ibm.primitives import Pub
from qtorch.backends.ibm.transpilation import Transpiled

_MAX_QUBITS = 16
_MAX_MITIGATED_QUBITS = 10


@cache
def fake_device(name: str) -> BackendV2:
    """The snapshot called ``name``. A real device's name finds its snapshot too."""
    kinds = {
        kind.backend_name: kind
        for kind in vars(fake_provider).values()
        if isinstance(kind, type) and issubclass(kind, FakeBackendV2) and hasattr(kind, "backend_name")
    }
    if (kind := kinds.get(name.replace("ibm_", "fake_"))) is None:
        raise ValueError(f"There is no fake device {name!r}. Choose from {', '.join(sorted(kinds))}.")
    return kind()


def simulate(pubs: Sequence[Pub], device: BackendV2, options: Options, random: np.random.Generator) -> Any:
    """The result of one job, with the device's noise."""
    used = [_used_qubits(pub.transpiled) for pub in pubs]
    qubits = tuple(sorted(frozenset().union(*used)))
    if options.resilience_level and len(qubits) > _MAX_MITIGATED_QUBITS:
        raise ValueError(
            f"After routing, this job uses {len(qubits)} qubits of {device.name}, and error mitigation is "
            f"simulated on at most {_MAX_MITIGATED_QUBITS}. Set resilience_level=0, or a compact layout."
        )
    if (widest := max(map(len, used))) > _MAX_QUBITS:
        raise ValueError(
            f"After routing, the circuit uses {widest} qubits of {device.name}, and a fake device simulates "
            f"at most {_MAX_QUBITS}. Use fewer wires, or a compact layout."
        )
    narrowed = [pub._replace(transpiled=_narrowed(pub.transpiled, qubits)) for pub in pubs]
    simulator = _Simulator(_noise(device, qubits), random)
    return primitives.submit(
        narrowed, simulator, options, simulator={"seed_simulator": _seed(random)}
    ).result()


class _Simulator(AerSimulator):
    """Gives each circuit its own seed. With Qiskit's one seed, a job's circuits share their shot noise."""

    def __init__(self, noise: NoiseModel, random: np.random.Generator) -> None:
        super().__init__(noise_model=noise)
        self._random = random

    def __deepcopy__(self, memo: dict) -> "_Simulator":
        return self  # Qiskit copies a simulator before changing its options, but this one serves one job.

    def run(self, circuits: Any, parameter_binds: Any = None, **options: Any) -> Any:
        return super().run(circuits, parameter_binds, **options | {"seed_simulator": _seed(self._random)})


def _seed(random: np.random.Generator) -> int:
    return int(random.integers(1, 2**31))


@cache
def _used_qubits(transpiled: Transpiled) -> frozenset[int]:
    circuit = transpiled.circuit
    touched = (circuit.find_bit(qubit).index for each in circuit.data for qubit in each.qubits)
    return frozenset((*touched, *transpiled.read))


@lru_cache(maxsize=256)
def _narrowed(transpiled: Transpiled, qubits: tuple[int, ...]) -> Transpiled:
    wide = transpiled.circuit
    circuit = QuantumCircuit(len(qubits))
    circuit.add_register(*wide.cregs)
    for each in wide.data:
        places = [qubits.index(wide.find_bit(qubit).index) for qubit in each.qubits]
        circuit.append(each.operation, places, each.clbits)
    return replace(transpiled, circuit=circuit, read=tuple(map(qubits.index, transpiled.read)))


@lru_cache(maxsize=64)
def _noise(device: BackendV2, qubits: tuple[int, ...]) -> NoiseModel:
    whole = device.target
    properties = whole.qubit_properties and [whole.qubit_properties[qubit] for qubit in qubits]
    part = Target(num_qubits=len(qubits), qubit_properties=properties)
    for name in sorted(whole.operation_names):
        kept = {
            tuple(map(qubits.index, places)): each
            for places, each in whole[name].items()
            if places and set(places) <= set(qubits)
        }
        if kept and name not in ("delay", "id", "reset"):  # Never used, and Aer reads all noise on each run.
            part.add_instruction(whole.operation_from_name(name), kept, name=name)
    noise = NoiseModel(basis_gates=list(part.operation_names))
    for name, places, error in basic_device_gate_errors(target=part):
        noise.add_quantum_error(error, name, places)
    for places, error in basic_device_readout_errors(target=part):
        noise.add_readout_error(error, places)
    return noise
