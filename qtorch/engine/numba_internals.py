"""Every private part of Numba that qtorch uses. Check this file before allowing a newer Numba.

The rest of the package keeps to `numba.extending` and to llvmlite's public builder.
"""

import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba import types
from numba.core.caching import FunctionCache
from numba.core.ccallback import CFunc
from numba.core.serialize import dumps
from numba.core.typing.templates import AbstractTemplate, infer_global

from qtorch.engine.cache import CodeFile, warn_uncached

NO_REFERENCE_COUNTS = {"_nrt": False}
"""The option for code that allocates nothing, and so needs none of Numba's memory management."""


def declare(function: Any, result: Callable[..., Any]) -> None:
    """Give ``function`` the type ``result(*argument types)``; None means that this rule does not apply.

    The public `type_callable` would gather a variable number of arguments into one tuple.
    """

    class Template(AbstractTemplate):
        key = function

        def generic(self, args: tuple, kws: dict) -> Any:
            args = tuple(map(types.unliteral, args))
            returned = result(*args)
            return None if returned is None else returned(*args)

    infer_global(function, types.Function(Template))


def _numba_cache(function: Callable[..., Any]) -> Any:
    try:
        return FunctionCache(function)
    except RuntimeError as error:  # It found no writable folder.
        warn_uncached(str(error))
        return None


def cache_folder(function: Callable[..., Any]) -> Path | None:
    """The writable folder that Numba would cache a function in, or None if there is none."""
    cache = _numba_cache(function)
    return Path(cache.cache_path) if cache else None


class _CheckedFiles:
    """Replaces the files behind Numba's cache, which has no checksums and runs whatever it finds."""

    def __init__(self, folder: Path, name: str, digest: str, on_miss: Callable[[], None]) -> None:
        self._folder, self._name, self._digest, self._on_miss = folder, name, digest, on_miss

    def load(self, key: tuple) -> Any:
        if (code := self._file(key).read()) is None:
            self._on_miss()
            return None
        return pickle.loads(code)

    def save(self, key: tuple, compiled: Any) -> None:
        self._file(key).write(dumps(compiled))

    def _file(self, key: tuple) -> CodeFile:
        """Numba's ``key`` holds the signature and the processor's features."""
        return CodeFile(self._folder, self._name, (self._digest, numba.__version__, key))


def keep_on_disk(compilable: Any, digest: str, on_miss: Callable[[], None] = lambda: None) -> None:
    """Give a dispatcher or a C function a checked cache, for the sources that have this ``digest``."""
    function = compilable.__wrapped__
    if cache := _numba_cache(function):
        cache._cache_file = _CheckedFiles(Path(cache.cache_path), function.__name__, digest, on_miss)
        compilable._cache = cache


def c_function(function: Callable[..., Any], signature: Any, **options: Any) -> Any:
    """What `numba.cfunc` returns, except that it waits for a call of its ``compile`` method."""
    return CFunc(function, (signature.args, signature.return_type), {}, options)
