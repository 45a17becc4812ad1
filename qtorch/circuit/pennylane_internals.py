"""Every private part of PennyLane that qtorch uses. None has a public equivalent, so its version is capped.

Check each of them before raising the cap in pyproject.toml.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pennylane as qml

QNODE_MEMBERS: tuple[str, ...] = (
    "compile_pipeline",
    "device",
    "diff_method",
    "execute_kwargs",
    "gradient_kwargs",
)
QNODE_MEMBERS += ("interface", "shots", "_get_shots")
"""What ``qml.draw`` and ``qml.specs`` read from a layer as if it were a QNode, beside ``func``."""


def flatten(op: Any) -> tuple[Sequence[Any], Any]:
    """The numbers and operators that an operator is built from, and all its other settings."""
    if isinstance(op, qml.ops.LinearCombination):  # Its `coeffs` miss later edits, which simulators follow.
        return op.operands, ()
    return op._flatten()


def unflatten(kind: Any, parts: Sequence[Any], settings: Any) -> Any:
    """An operator that acts as the one which `flatten` took apart."""
    if issubclass(kind, qml.ops.LinearCombination):
        return qml.ops.Sum(*parts)
    if issubclass(kind, qml.StatePrep):  # Its amplitudes were padded and normalised when it was first built.
        return qml.StatePrep(*parts, wires=settings[1])
    return kind._unflatten(parts, settings)


@contextmanager
def treated_as_abstract(is_traced: Callable[[Any], bool]) -> Iterator[None]:
    """Have PennyLane treat some tensors as it treats JAX's tracers: it does not look at their values."""
    original = qml.math.is_abstract
    qml.math.is_abstract = lambda value, like=None: is_traced(value) or original(value, like)
    try:
        yield
    finally:
        qml.math.is_abstract = original


@contextmanager
def amplitudes_left_raw(is_raw: Callable[[Any, int, Any], bool]) -> Iterator[None]:
    """Have ``StatePrep`` neither pad nor normalise a state if ``is_raw(state, wires, pad_with)``."""
    original = qml.StatePrep._preprocess

    def preprocess(state: Any, wires: Any, pad_with: Any, normalize: bool, validate_norm: bool) -> Any:
        if is_raw(state, len(qml.wires.Wires(wires)), pad_with):
            return state
        return original(state, wires, pad_with, normalize, validate_norm)

    qml.StatePrep._preprocess = staticmethod(preprocess)
    try:
        yield
    finally:
        qml.StatePrep._preprocess = staticmethod(original)


def is_wrapped_device(device: Any) -> bool:
    """Whether a transform such as ``qml.add_noise`` has wrapped a device. Its name stays."""
    return hasattr(device, "_original_device")


def generator_of(device: Any) -> Any:
    """The NumPy generator that a simulator made from its seed, or None."""
    return getattr(device, "_rng", None)


def jax_key(device: Any) -> Any:
    """The JAX key that a simulator was given as its seed, or None."""
    return getattr(device, "_prng_seed", None)


def device_seed(device: Any) -> int | None:
    """A seed that follows from the one which a simulator was given, if any."""
    if (key := jax_key(device)) is not None:
        import jax

        return int(jax.random.bits(key))
    generator = generator_of(device)
    return int(generator.integers(1 << 62)) if isinstance(generator, np.random.Generator) else None


def debugger_of(device: Any) -> Any:
    """What collects a simulator's snapshots while ``qml.snapshots`` runs, or None."""
    return device._debugger


def attach_debugger(device: Any, debugger: Any) -> None:
    """Have a simulator record its snapshots there."""
    device._debugger = debugger


def is_lightning_state(value: Any) -> bool:
    """Whether this is the C++ state of a Lightning device, which makes a new one when it finds None."""
    return any(base.__name__ == "LightningBaseStateVector" for base in type(value).__mro__)
