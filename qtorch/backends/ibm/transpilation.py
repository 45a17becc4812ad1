"""Fitting a circuit to a device's qubits and gates."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from qiskit import ClassicalRegister, QuantumCircuit
from qiskit.circuit import Parameter
from qiskit.exceptions import QiskitError
from qiskit.providers import BackendV2
from qiskit.transpiler import TranspilerError, generate_preset_pass_manager

from qtorch.backends.ibm.options import require_on_device
from qtorch.backends.ibm.translation import Translation
from qtorch.circuit.program import Program

REGISTER = "bits"
_SEED = 0  # Not the run's seed, so that runs which differ in seed see the same qubits and the same noise.
# IBM's figures for a typical job, for the old snapshots that give none of their own.
_USUAL_DELAY, _USUAL_LENGTH = 250e-6, 100e-6


@dataclass(frozen=True, eq=False)
class Transpiled:
    """A circuit in a device's own gates.

    Each wire starts on one of ``qubits``, and the wires to be read end up on ``read``.
    """

    circuit: QuantumCircuit
    qubits: tuple[int, ...]
    read: tuple[int, ...]
    translation: Translation

    def values(self, angles: np.ndarray) -> np.ndarray:
        """The (rows, parameters) values of ``circuit.parameters`` for a program's angles."""
        known = self.translation.values(angles)
        return np.stack([known.get(each, np.zeros(len(angles))) for each in self.circuit.parameters], axis=1)


@cache
def transpile(
    program: Program, device: BackendV2, layout: tuple[int, ...] | None, level: int, measure: bool
) -> Transpiled:
    """The program of a `Setting`, for the device. With ``measure``, it ends by reading its wires."""
    if program.wires > device.num_qubits:
        raise ValueError(f"The circuit has {program.wires} wires, but {device.name} has {device.num_qubits}.")
    if layout is not None:
        require_on_device(layout, device.name, device.num_qubits)
        if len(layout) < program.wires:
            raise ValueError(f"The circuit has {program.wires} wires, but layout lists {len(layout)} qubits.")
    translation = Translation(program)
    wires = program.marginals[0].wires
    logical = translation.circuit.copy()
    # Even for the Estimator, which measures by itself, so that the choice of qubits weighs readout errors.
    logical.add_register(ClassicalRegister(len(wires), REGISTER))
    logical.measure(wires, range(len(wires)))
    passes = generate_preset_pass_manager(
        level,
        target=device.target,
        initial_layout=layout and list(layout[: program.wires]),
        seed_transpiler=_SEED,
    )
    try:
        routed = passes.run(logical)
    except TranspilerError as error:
        raise ValueError(f"The circuit does not fit {device.name}: {error.message}") from error
    return _with_final_readings(routed, translation, measure)


@cache
def execution_seconds(transpiled: Transpiled, device: BackendV2, stretch: float) -> float:
    """One shot: the repetition delay, a reset, ``stretch`` times the circuit's length, and a reading."""
    target = device.target
    ends = sum(
        max(each.duration or 0.0 for each in target[name].values() if each)
        for name in (("reset",) if transpiled.circuit.num_clbits else ("reset", "measure"))
        if name in target and any(target[name].values())
    )
    try:
        length = transpiled.circuit.estimate_duration(target)
    except QiskitError:
        length = _USUAL_LENGTH
    return getattr(device.configuration(), "default_rep_delay", _USUAL_DELAY) + stretch * length + ends


def _with_final_readings(routed: QuantumCircuit, translation: Translation, measure: bool) -> Transpiled:
    circuit = QuantumCircuit(routed.num_qubits)
    readings = {}
    for each in routed.data:
        qubits = [routed.find_bit(qubit).index for qubit in each.qubits]
        if each.name == "measure":
            readings[routed.find_bit(each.clbits[0]).index] = qubits[0]
        else:
            circuit.append(each.operation, qubits)
    read = tuple(readings[bit] for bit in range(len(readings)))
    if not circuit.num_parameters:
        # The primitives run a circuit without parameters only once, and every row needs its own shots.
        circuit.rz(Parameter("unused"), read[0])
    if measure:
        circuit.add_register(ClassicalRegister(len(read), REGISTER))
        circuit.measure(read, range(len(read)))
    starts = routed.layout.initial_index_layout(filter_ancillas=True) if routed.layout else None
    return Transpiled(circuit, tuple(starts or range(translation.circuit.num_qubits)), read, translation)
