"""A noise model for the native engine from an IBM device's calibration."""

import math
from statistics import fmean, median
from typing import Any

from qtorch.arguments import checked
from qtorch.backends.ibm.errors import require_qiskit
from qtorch.backends.ibm.options import Layout, Name, is_fake, require_on_device
from qtorch.backends.noise import NoiseModel

_PULSES_PER_GATE = 2  # Any run of one-wire gates is Rz SX Rz SX Rz, and Rz takes no time.
_ENTANGLERS = ("cz", "ecr", "cx")


@checked
def calibrated_noise(name: Name, layout: Layout | None = None) -> NoiseModel:
    """The noise of the device ``name``: a snapshot such as ``fake_fez``, or today's ``ibm_fez``.

    ``layout`` lists the device's qubit for each wire. Without it, every wire gets the device's median rates.
    """
    qubits = tuple(layout or ())
    target, properties = _calibration(name)
    if qubits:
        require_on_device(qubits, name, target.num_qubits)
    links = {
        pair: gate
        for kind in _ENTANGLERS
        for pair, gate in (target[kind].items() if kind in target else ())
        if _works(gate)
    }
    link_seconds = median(gate.duration for gate in links.values()) if links else 0.0
    found = {
        qubit: rates
        for qubit in qubits or range(target.num_qubits)
        if (rates := _rates(qubit, target, properties, _nearby(qubit, qubits, links), link_seconds))
    }
    if missing := [qubit for qubit in qubits if qubit not in found]:
        raise ValueError(
            f"Qubit {missing[0]} of {name} is out of order or not calibrated. Change the layout."
        )
    if not found:
        raise ValueError(f"The calibration of {name} has no errors for SX gates, T1 and T2 on any qubit.")
    columns = {key: tuple(rates[key] for rates in found.values()) for key in next(iter(found.values()))}
    duration = median(columns.pop("two_wire_duration"))
    chosen: dict[str, Any] = {key: each if qubits else median(each) for key, each in columns.items()}
    return NoiseModel(**chosen, two_wire_duration=duration)


def _calibration(name: str) -> tuple[Any, Any]:
    require_qiskit()
    from qtorch.backends.ibm import account, fake

    device = fake.fake_device(name) if is_fake(name) else account.device_to_read(name)
    return device.target, device.properties()


def _works(gate: Any) -> bool:
    """IBM reports a broken gate as one with an error of 1."""
    return gate is not None and gate.error is not None and gate.error < 0.5 and bool(gate.duration)


def _nearby(qubit: int, layout: tuple[int, ...], links: dict[tuple[int, int], Any]) -> list[float]:
    """The errors of the qubit's links within the layout, or of all its links if it has none there."""
    own = {pair: gate.error for pair, gate in links.items() if qubit in pair}
    return [error for pair, error in own.items() if set(pair) <= set(layout)] or list(own.values())


def _rates(
    qubit: int, target: Any, properties: Any, link_errors: list[float], link_seconds: float
) -> dict[str, float] | None:
    pulse = target["sx"].get((qubit,)) if "sx" in target else None
    times = target.qubit_properties and target.qubit_properties[qubit]
    if pulse is None or not (_works(pulse) and times and times.t1 and times.t2):
        return None
    if link_seconds and not link_errors:
        return None
    t1, t2 = times.t1, min(times.t2, 2 * times.t1)
    seconds = _PULSES_PER_GATE * pulse.duration

    def depolarising(fidelity: float, duration: float) -> float:
        """A measured gate error includes relaxation, which the model adds as damping."""
        relaxation = (1 + 2 * math.exp(-duration / t2) + math.exp(-duration / t1)) / 4
        return max(0.0, 1 - fidelity / relaxation)

    # IBM gives average infidelities r. The process fidelity in d dimensions is 1 - r (d + 1) / d.
    pair_fidelity = 1 - 5 / 4 * fmean(link_errors or [0.0])
    reported = {key: value for key, (value, _) in properties.qubit_property(qubit).items()}
    misread = target["measure"][qubit,].error or 0.0
    return {
        "one_wire": depolarising((1 - 3 / 2 * pulse.error) ** _PULSES_PER_GATE, seconds),
        "two_wire": depolarising(math.sqrt(pair_fidelity), link_seconds),
        "amplitude_damping": -math.expm1(-seconds / t1),
        "phase_damping": abs(math.expm1(seconds / t1 - 2 * seconds / t2)),
        "two_wire_duration": link_seconds / seconds,
        "readout": reported.get("prob_meas1_prep0", misread),
        "readout_one": reported.get("prob_meas0_prep1", misread),
    }
