"""Compile a kernel with numba, and keep the machine code in the user's own cache folder."""

import sys
import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event

from pdecm.grammar.cache import private_folder
from pdecm.runtime.planner.budget import Interrupted, budget_in_force

F = TypeVar("F", bound=Callable[..., Any])
_numba: Any = numba  # its stubs lack the options used here
_compiling = threading.RLock()
_INTERNAL = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}


class _FirstCompile(event.Listener):
    """numba tells of each compilation and each pass in it, and of none when it finds a kernel in the cache."""

    _depth = 0

    def on_start(self, _: object) -> None:
        budget = budget_in_force()
        self._depth += 1
        if budget.interrupted:
            raise Interrupted  # numba would take any other exception for a fault in the kernel
        budget.report_interlude("Compiling kernels, on first use only")

    def on_end(self, _: object) -> None:
        self._depth -= 1
        if not self._depth:
            budget_in_force().report_interlude(None)


_listener = _FirstCompile()
_numba.core.event.register("numba:compile", _listener)
_numba.core.event.register("numba:run_pass", _listener)


def kernel(function: F) -> F:
    """Kernels are inlined in their callers, which spares reference counting on every array that they hand on."""
    compiled = _numba.njit(error_model="numpy", forceinline=True)(function)
    # numba unpickles its cache, so it gets a folder that no one else can write, or none.
    if not _numba.config.DISABLE_JIT and (folder := private_folder("compiled")):
        _cache_each_signature(compiled, folder / _checksum(_sources_called(function)))
    return cast(F, compiled)


def subroutine(function: F) -> F:
    """For kernels to call. It counts no references, so it must neither make nor return an array.

    That, and having no entry from Python, makes it quicker to compile than a kernel.
    """
    return cast(F, _numba.njit(error_model="numpy", **_INTERNAL)(function))


def inlined(function: F) -> F:
    """A subroutine that is called so often that handing on its arguments would count."""
    return cast(F, _numba.njit(error_model="numpy", forceinline=True, **_INTERNAL)(function))


@contextmanager
def keeping_ctrl_c() -> Iterator[None]:
    """LLVM calls back into Python through ctypes, which drops a KeyboardInterrupt, and numba then fails for it."""
    before = sys.unraisablehook
    dropped: list[object] = []

    def hook(event: "sys.UnraisableHookArgs") -> None:
        (dropped.append if issubclass(event.exc_type, KeyboardInterrupt) else before)(event)

    sys.unraisablehook = hook
    try:
        yield
    finally:
        sys.unraisablehook = before
        if dropped:
            raise KeyboardInterrupt from None


def _sources_called(function: Callable[..., Any]) -> bytes:
    """The other files whose kernels this one can call. numba notices changes to a kernel's own file only."""
    called = {
        value.py_func.__code__.co_filename for value in function.__globals__.values() if hasattr(value, "py_func")
    }
    return b"".join(Path(name).read_bytes() for name in sorted(called - {function.__code__.co_filename}))


def _cache_each_signature(compiled: Any, folder: Path) -> None:
    """In a folder of its own: numba numbers its files, and two runs that save at once can take the same number."""
    compile_for = compiled.compile

    def compile_with_cache(signature: object) -> object:
        with _compiling, keeping_ctrl_c():
            before = _numba.config.CACHE_DIR
            _numba.config.CACHE_DIR = str(folder / _checksum(repr(signature).encode()))
            try:
                compiled.enable_caching()
            finally:
                _numba.config.CACHE_DIR = before
            return compile_for(signature)

    compiled.compile = compile_with_cache


def _checksum(content: bytes) -> str:
    return f"{zlib.crc32(content):08x}"
