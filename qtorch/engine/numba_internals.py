"""Every private part of Numba that qtorch uses. Check this file before allowing a newer Numba.

The rest of the package keeps to `numba.extending` and to llvmlite's public builder.
"""

import pickle
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba import types
from numba.core.caching import FunctionCache
from numba.core.ccallback import CFunc
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Flags, compile_extra
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numba.core.serialize import dumps
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

from qtorch.engine.cache import CodeFile, warn_uncached

NO_REFERENCE_COUNTS = {"_nrt": False}
"""The option for code that allocates nothing, and so needs none of Numba's memory management."""
_NOT_INHERITED = {"nopython": True, "forceinline": False, "fastmath": False}
"""Numba would otherwise take these options from whichever caller is compiled first."""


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


def define_for_cpu(
    function: Any, signature: Callable[[tuple], Any], lower: Callable[[Any, Any, Any, tuple], Any]
) -> None:
    """On the CPU, give calls of ``function`` the type ``signature(argument types)`` and this lowering."""

    class Template(AbstractTemplate):
        key = function
        metadata = {"target": "cpu"}  # noqa: RUF012

        def generic(self, args: tuple, kws: dict) -> Any:
            return None if kws else signature(tuple(map(types.unliteral, args)))

        def get_impl_key(self, _: Any) -> Any:
            return lower

    infer_global(function, types.Function(Template))
    lower_builtin(lower, types.VarArg(types.Any))(lower)


class _Unoptimised(JITCodeLibrary):
    """LLVM code that is only ever linked into its callers, and so needs no machine code of its own."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def link_into_callers(function: Callable[..., Any], options: dict[str, Any]) -> None:
    """Let CPU code call a function, which is optimised only as a part of the outermost caller.

    Numba's own way optimises it and emits machine code for it again at every level of calls above it.
    """

    @cache
    def compiled(args: tuple) -> Any:
        flags = cpu_target.options.parse_as_flags(Flags(), _NOT_INHERITED | options)
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        typing, target = cpu_target.typing_context, cpu_target.target_context
        library = _Unoptimised(target.codegen(), function.__qualname__)
        return compile_extra(typing, target, function, args, None, flags, {}, library)

    def lower(context: Any, builder: Any, signature: Any, args: tuple) -> Any:
        callee = compiled(signature.args)
        context.add_linking_libs([callee.library])
        return context.call_internal(builder, callee.fndesc, signature, args)

    define_for_cpu(function, lambda args: compiled(args).signature, lower)


class _LeanCache(FunctionCache):
    """Loads machine code without first importing Numba's versions of NumPy, which takes most of a second."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


def _numba_cache(function: Callable[..., Any], kind: type = FunctionCache) -> Any:
    try:
        return kind(function)
    except RuntimeError as error:  # It found no writable folder.
        warn_uncached(str(error))
        return None


def cache_folder(function: Callable[..., Any]) -> Path | None:
    """The writable folder that Numba would cache a function in, or None if there is none."""
    found = _numba_cache(function)
    return Path(found.cache_path) if found else None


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


def keep_on_disk(
    compilable: Any, digest: str, on_miss: Callable[[], None] = lambda: None, uses_numpy: bool = False
) -> None:
    """Give a dispatcher or a C function a checked cache, for the sources that have this ``digest``."""
    function = compilable.__wrapped__
    if found := _numba_cache(function, FunctionCache if uses_numpy else _LeanCache):
        found._cache_file = _CheckedFiles(Path(found.cache_path), function.__name__, digest, on_miss)
        compilable._cache = found


def c_function(function: Callable[..., Any], signature: Any, **options: Any) -> Any:
    """What `numba.cfunc` returns, except that it waits for a call of its ``compile`` method."""
    return CFunc(function, (signature.args, signature.return_type), {}, options)
