"""Compiled code on disk is reused while it is sound, and compiled again when it is not."""

import ctypes
import importlib.util
import sys

import numba
import pytest

from qtorch.engine import compiler
from qtorch.engine.cache import CodeFile
from qtorch.engine.kernels import routines
from qtorch.engine.kernels.contraction import ContractionPlan
from qtorch.files import source_digest
from tests.engine.test_strategies import check, random_circuit

DAMAGE = {
    "cut short": lambda data: data[: len(data) // 2],
    "zeroed": lambda data: data[:1024] + bytes(1024) + data[2048:],
    "one bit": lambda data: data[:-1] + bytes([data[-1] ^ 1]),
    "empty": lambda data: b"",
}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def triple(number):
    return 3 * number


def comes_from_the_cache(function, argument, expected, sources=()):
    dispatcher = compiler.cached_jit(function, sources)
    assert dispatcher(argument) == expected
    return bool(dispatcher.stats.cache_hits)


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_is_compiled_again_and_replaced(folder, damage, caplog):
    assert not comes_from_the_cache(triple, 2, 6)
    (file,) = folder.glob("*/*")
    file.write_bytes(DAMAGE[damage](file.read_bytes()))
    assert not comes_from_the_cache(triple, 2, 6)
    assert "is damaged" in caplog.text
    assert comes_from_the_cache(triple, 2, 6)


def test_the_file_of_another_signature_is_not_run(folder):
    assert not comes_from_the_cache(triple, 2, 6)
    assert not comes_from_the_cache(triple, 0.5, 1.5)
    first, second = folder.glob("*/*")
    contents = first.read_bytes(), second.read_bytes()
    first.write_bytes(contents[1])
    second.write_bytes(contents[0])
    assert not comes_from_the_cache(triple, 0.5, 1.5)


def test_an_edit_to_a_constant_or_to_a_named_source_compiles_again(folder, tmp_path):
    own, other = tmp_path / "own.py", tmp_path / "other.py"
    for factor, comment, cached in [(2, "a", False), (2, "a", True), (30, "a", False), (30, "b", False)]:
        own.write_text(f"def scale(number):\n    return {factor} * number\n")
        other.write_text(f"# {comment}\n")
        source_digest.cache_clear()
        spec = importlib.util.spec_from_file_location("own", own)
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        with pytest.MonkeyPatch.context() as patch:
            patch.setitem(sys.modules, "own", module)
            assert comes_from_the_cache(module.scale, 1, factor, [other]) == cached


def test_the_engines_kernel_heals_too(folder):
    def cache_hits():
        return compiler.compiled_kernel.__wrapped__(ContractionPlan, 32, False).cache_hits

    assert cache_hits() == 0
    (file,) = folder.glob("*/*")
    file.write_bytes(DAMAGE["zeroed"](file.read_bytes()))
    assert [cache_hits(), cache_hits()] == [0, 1]


def test_a_folder_that_cannot_be_written_only_warns(tmp_path, caplog):
    file = CodeFile(tmp_path / "missing", "kernel", key=1)
    file.write(b"code")
    assert file.read() is None
    assert "NUMBA_CACHE_DIR" in caplog.text


@pytest.mark.parametrize("strategy", ["rows_in_lanes", "amplitudes_in_lanes", "shared_operator"])
@pytest.mark.parametrize(("measure", "extras"), [("expval", False), ("probs", True)])
def test_a_plan_compiles_each_routine_that_it_calls(strategy, measure, extras, monkeypatch):
    """All other routines are pointed at a trap for the length of the test."""
    strays, compiled_routine = [], compiler.compiled_routine
    trap = ctypes.CFUNCTYPE(ctypes.c_int64)(lambda: strays.append(1) or 0)
    linked = {name: address.value for name, address in routines._addresses.items()}

    def relink(function, *variant):
        address = linked[routines._symbol(function, *variant)] = compiled_routine(function, *variant).address
        routines.link(function, *variant, address)

    monkeypatch.setattr(compiler, "compiled_routine", relink)
    try:
        for address in routines._addresses.values():
            address.value = ctypes.cast(trap, ctypes.c_void_p).value
        circuit = random_circuit(1, 8, 40, False, measure, amplitudes=extras, dense=extras, shared=True)
        check(circuit, 8, 1, strategy)
    finally:
        for name, address in linked.items():
            routines._addresses[name].value = address
    assert not strays
