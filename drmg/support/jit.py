"""How the package calls Numba: lazily, without the GIL, and with a cache that cannot go stale."""

import hashlib
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
import platformdirs
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"nogil": True, "error_model": "numpy"}
_COMPILES = re.compile(rb"drmg\.support\.jit import|def worst_case")


def compiled(function: Function) -> Function:
    """Compile an entry point: Python may call it, and it may allocate."""
    return _cached(numba.njit, function, _nrt=True, no_cfunc_wrapper=True)


def compiled_lean(function: Function) -> Function:
    """Compile an entry point that allocates nothing itself, and so, like `inner`, need not count references."""
    return _cached(numba.njit, function, _nrt=False, no_cfunc_wrapper=True)


def inner(function: Function | None = None, **options: Any) -> Any:
    """Compile a function that only compiled code calls, and that allocates nothing.

    It counts no references (`_nrt=False`), which would otherwise dominate on rows of a few outcomes. So it cannot make
    or return an array (even in a tuple), assign one slice to another, or use array arithmetic. `options` go to Numba.
    """
    decorate = numba.njit(_nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS, **options)
    return decorate if function is None else decorate(function)


class Pinned:
    """Calls an entry point with the argument types of its first call, which every later call must have too.

    Numba otherwise works the types out on each call, and for tuples of many arrays that outlasts a small game's plan.
    """

    def __init__(self, function: Any) -> None:
        self._function = function
        self.call: Callable[..., Any] = self._first_call

    def _first_call(self, *arguments: Any) -> Any:
        self.call = self._function.compile(tuple(map(numba.typeof, arguments)))
        return self.call(*arguments)


@cache
def address(function: Callable[..., Any], signature: Any) -> int:
    """Compile `function` like `inner` and return where it lives, so that compiled code can call it by pointer."""
    callback = _cached(lambda **options: numba.cfunc(signature, **options), function, _nrt=False)
    _KEPT_ALIVE.append(callback)
    return int(callback.address)


_KEPT_ALIVE: list[Any] = []


def _cached(decorator: Callable[..., Any], function: Callable[..., Any], **options: Any) -> Any:
    folder = _cache_folder()
    # Numba reads this setting while it decorates, so other packages keep theirs.
    theirs, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder or "")
    try:
        return decorator(cache=folder is not None, **_OPTIONS, **options)(function)
    finally:
        numba.config.CACHE_DIR = theirs


@cache
def _cache_folder() -> Path | None:
    """A folder named after all compiled sources, since Numba misses an edit to a callee in another file.

    None where it cannot be written: every process then compiles for itself.
    """
    sources = (path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
    digest = hashlib.sha256(b"".join(source for source in sources if _COMPILES.search(source)))
    folder = Path(numba.config.CACHE_DIR or platformdirs.user_cache_dir("drmg")) / f"compiled-{digest.hexdigest()[:16]}"
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    return folder if os.access(folder, os.W_OK) else None


class _Announcer(event.Listener):
    announced = False

    def on_start(self, _: Any) -> None:
        if not _Announcer.announced:
            _Announcer.announced = True
            later = "later runs start at once" if _cache_folder() else "set NUMBA_CACHE_DIR to keep the result"
            print(f"\rcompiling ({later}) ...", file=sys.stderr, flush=True)

    def on_end(self, _: Any) -> None:
        pass


@contextmanager
def announce_compiling() -> Iterator[None]:
    """Say "compiling" on stderr, once a process, if the block has to compile anything."""
    with event.install_listener("numba:compile", _Announcer()):
        yield
