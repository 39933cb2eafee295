"""How the package calls Numba: only once the work is worth it, and without the GIL."""

import gc
import math
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic
from typing import Any, TypeVar

import numba
import numpy as np
from llvmlite import binding
from numba.core import event
from numba.core.compiler import Compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.extending import intrinsic

from drmg.support.compile_cache import cache_folder, cached_njit, is_cached, replaced

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
#: Whether `NUMBA_DISABLE_JIT` is set, so that everything runs as Python.
SWITCHED_OFF = bool(numba.config.DISABLE_JIT)
#: An entry point runs as Python for so many seconds in all, on arguments of at most so many numbers.
PYTHON_SECONDS, PYTHON_NUMBERS = 0.25, 50_000


def compiled(function: Function, short_loops: bool = False) -> Function:
    """Make an entry point: Python may call it, and it may allocate. It must give the same bits as Python."""
    if SWITCHED_OFF:
        return np.errstate(all="ignore")(function)  # as in compiled code, infinities and NaN arise in silence
    dispatcher = cached_njit(function, pipeline_class=_ShortLoops if short_loops else _Quick, **_OPTIONS)
    dispatcher.__class__, dispatcher.spent = _Deferred, 0.0
    return dispatcher


def compiled_lean(function: Function) -> Function:
    """Make an entry point that never runs as Python. Like `inner`, it allocates nothing and counts no references."""
    if SWITCHED_OFF:
        return compiled(function)
    return cached_njit(function, _nrt=False, pipeline_class=_ShortLoops, **_OPTIONS)


def typed_once(function: Function) -> Function:
    """`compiled`, for the argument types of one call. Every later call must have them too, unchecked.

    Numba otherwise works the types out on each call, and for tuples of many arrays that outlasts a small game's step.
    """
    dispatcher: Any = compiled(function, short_loops=True)
    entry = None

    def call(*arguments: Any) -> Any:
        nonlocal entry
        if entry is None:
            if (result := dispatcher.try_python(*arguments)) is not _UNFINISHED:
                return result
            kinds = [numba.typeof(each) for each in arguments]  # whether an array is read-only may differ by call
            entry = dispatcher.compile(
                tuple(kind.copy(readonly=False) if hasattr(kind, "ndim") else kind for kind in kinds)
            )
        return entry(*arguments)

    return dispatcher if SWITCHED_OFF else call  # type: ignore[return-value]


def inner(function: Function | None = None, **options: Any) -> Any:
    """Compile a function for compiled code to call. Called from Python, it runs as Python.

    Unless `_nrt=True` it counts no references, which would dominate on rows of a few outcomes. So it cannot make or
    return an array (even in a tuple), assign one slice to another, or use array arithmetic. `options` go to Numba.
    """

    def decorate(function: Function) -> Any:
        settings = {"_nrt": False, "no_cpython_wrapper": True, "pipeline_class": _ForLinking, **_OPTIONS, **options}
        dispatcher = numba.njit(**settings)(function)
        if not SWITCHED_OFF:
            dispatcher.__class__ = _Inner
        return dispatcher

    return decorate if function is None else decorate(function)


def machine_code(generator: Callable[..., Any], in_python: Callable[..., Any]) -> Any:
    """A function that does the same as this Numba intrinsic, which compiled code takes in its place."""
    if SWITCHED_OFF:
        return in_python
    made = intrinsic(generator)
    made.__class__ = type(made.__name__, (type(made),), {"__call__": staticmethod(in_python)})
    return made


class _Quick(Compiler):
    """Pauses the garbage collector, and unrolls no loop. Either takes a good part of the time, and gains us nothing."""

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        was_enabled, tuning = gc.isenabled(), binding.create_pipeline_tuning_options

        def without_unrolling(*arguments: Any, **keywords: Any) -> Any:
            options = tuning(*arguments, **keywords)
            options.loop_unrolling = options.loop_interleaving = False
            return options

        gc.disable()
        try:
            with replaced(binding, "create_pipeline_tuning_options", without_unrolling):
                return super().compile_extra(function)
        finally:
            if was_enabled:
                gc.enable()


class _ShortLoops(_Quick):
    """Vectorises no loop. Over a row's few outcomes, that only costs time to compile and to run."""

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        with replaced(numba.config, "LOOP_VECTORIZE", False):
            return super().compile_extra(function)


class _ForLinking(Compiler):
    """Leaves optimising and machine code to the entry point, which would do both again for all that it calls."""

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        library = self.state.library = self.state.targetctx.codegen().create_library(function.__qualname__)

        def hand_over() -> None:
            library._shared_module = library._final_module.clone()
            for shared, own in zip(library._shared_module.functions, library._final_module.functions, strict=True):
                if not own.is_declaration:
                    own.linkage = "available_externally"
                    shared.linkage = "linkonce_odr" if shared.linkage.name == "external" else shared.linkage

        library._optimize_final_module = hand_over
        return super().compile_extra(function)


class _OutOfTime(BaseException):
    pass


class _Trial(threading.local):
    deadline = math.inf


_trial, _UNFINISHED = _Trial(), object()


class _Inner(CPUDispatcher):
    """Python runs the function's own source."""

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        if monotonic() > _trial.deadline:
            raise _OutOfTime
        return self.py_func(*arguments, **keywords)


class _Deferred(_Inner):
    """An entry point that runs as Python until its work is worth compiling, and then becomes an ordinary one."""

    spent: float

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        # Not self.try_python, since another thread may have changed the class by now.
        if (result := _Deferred.try_python(self, *arguments, **keywords)) is not _UNFINISHED:
            return result
        self.__class__ = CPUDispatcher
        return self(*arguments, **keywords)

    def try_python(self, *arguments: Any, **keywords: Any) -> Any:
        """The result; or else `_UNFINISHED`, with the arguments as they were, and all ready for compiled code."""
        if _trial.deadline < math.inf:  # another entry point, running as Python, has called it
            return _Inner.__call__(self, *arguments, **keywords)
        arrays = list(_arrays_in(arguments))
        is_small = self.spent < PYTHON_SECONDS and sum(each.size for each in arrays) <= PYTHON_NUMBERS
        is_alone = threading.current_thread() is threading.main_thread()  # others write to the same arrays
        if is_small and is_alone and (self.spent or not is_cached(self)):
            before, start = [(each, each.copy()) for each in arrays if each.flags.writeable], monotonic()
            try:
                _trial.deadline = start + PYTHON_SECONDS
                with np.errstate(all="ignore"):
                    return self.py_func(*arguments, **keywords)
            except (_OutOfTime, ArithmeticError, ValueError):  # Python raises where compiled code goes on with NaN
                for array, copy in before:
                    array[...] = copy
            finally:
                _trial.deadline, self.spent = math.inf, self.spent + monotonic() - start
        _prepare()
        return _UNFINISHED


def _arrays_in(values: tuple[Any, ...]) -> Iterator[np.ndarray]:
    for value in values:
        if isinstance(value, tuple):
            yield from _arrays_in(value)
        elif isinstance(value, np.ndarray):
            yield value


_preparations: list[Callable[[], None]] = []
_prepared = threading.Event()


def before_compiled_code(task: Callable[[], None]) -> None:
    """Do `task` before any entry point runs compiled: at once, if one has."""
    with global_compiler_lock:
        task() if _prepared.is_set() else _preparations.append(task)


def _prepare() -> None:
    with global_compiler_lock:
        while _preparations:
            _preparations[-1]()
            _preparations.pop()
        _prepared.set()


class _Announcer(event.Listener):
    announced = False

    def on_start(self, _: Any) -> None:
        if not _Announcer.announced:
            _Announcer.announced = True
            later = "the result is kept for later runs" if cache_folder() else "set NUMBA_CACHE_DIR to keep the result"
            print(f"\rcompiling ({later}) ...", file=sys.stderr, flush=True)

    def on_end(self, _: Any) -> None:
        pass


@contextmanager
def announce_compiling() -> Iterator[None]:
    """Say "compiling" on stderr, once a process, if the block has to compile anything."""
    with event.install_listener("numba:compile", _Announcer()):
        yield
