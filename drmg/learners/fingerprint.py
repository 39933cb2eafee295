"""A checksum of a class as it is loaded, for one that has no file to check, such as a class in a notebook."""

import copyreg
import dis
import functools
import hashlib
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType, GetSetDescriptorType, MappingProxyType, MemberDescriptorType, ModuleType
from typing import Any

import numpy as np

from drmg.game import Game
from drmg.learners.user_modules import LIBRARIES

#: What Python notes on a class by itself, and what says only where or how it is described.
_INCIDENTAL = {"__module__", "__doc__", "__firstlineno__", "__slotnames__", "_abc_impl"}


class Fingerprint:
    """Follows a class to its methods, its bases, and every global, default and closure that their code names.

    File names and line numbers do not enter, so running the same cell again gives the same checksum.

    Attributes:
        checksum: A SHA-256 of all that.
        modules: The user's modules that hold any of it.
        imports: The modules that its functions import only when they run.
    """

    def __init__(self, kind: type) -> None:
        self.modules: set[str] = set()
        self.imports: set[str] = set()
        self._definitions: dict[int, str] = {}
        self._open: list[int] = []
        self.checksum = self._of(kind)

    def _of(self, value: Any) -> str:
        if type(value) in (type(None), bool, int, float, complex, str, bytes):
            return repr(value)
        if id(value) in self._definitions:
            return self._definitions[id(value)]
        if id(value) in self._open:
            return f"cycle {self._open.index(id(value))}"
        self._open.append(id(value))
        parts = [type(value).__name__, *map(self._of, self._parts(value))]
        self._open.pop()
        checksum = hashlib.sha256(repr(parts).encode()).hexdigest()
        if isinstance(value, type | FunctionType | ModuleType):  # these outlive the walk, so their ids stay theirs
            self._definitions[id(value)] = checksum
        return checksum

    def _parts(self, value: Any) -> Any:
        if type(value) in (tuple, list):
            return value
        if type(value) in (set, frozenset):
            return sorted(map(self._of, value))
        if type(value) in (dict, MappingProxyType):
            return value.items()
        if type(value) is np.ndarray and not value.dtype.hasobject:
            return str(value.dtype), value.shape, hashlib.sha256(value.tobytes()).hexdigest()
        if isinstance(value, Game):
            names = value.state_names, value.action_names, value.agent_names
            return value.checksum(), value.uncertainty, value.possible_states, names
        if isinstance(value, CodeType):
            arguments = value.co_argcount, value.co_kwonlyargcount, value.co_flags, value.co_varnames
            return value.co_code, value.co_exceptiontable, value.co_consts, value.co_names, arguments
        if isinstance(value, type | FunctionType | ModuleType):
            return self._definition(value)
        return _state(value)

    def _definition(self, value: Any) -> Any:
        if isinstance(value, ModuleType):
            if _is_library(value):
                return [value.__name__]
            self.modules.add(value.__name__)
            return [(name, each) for name, each in vars(value).items() if not name.startswith("__")]
        home = sys.modules.get(value.__module__)
        if home is not None and _is_library(home):
            # A function that a library made on the spot may hold the user's values.
            made = isinstance(value, FunctionType) and "<locals>" in value.__code__.co_qualname
            return value.__module__, value.__qualname__, _bound(value) if made else None
        self.modules.add(str(value.__module__))
        if isinstance(value, type):
            return value.__bases__, [(name, each) for name, each in vars(value).items() if name not in _INCIDENTAL]
        steps = list(_instructions(value.__code__))
        self.imports |= {step.argval for step in steps if step.opname == "IMPORT_NAME"}
        names = sorted({step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")})
        used = {name: value.__globals__[name] for name in names if name in value.__globals__}
        return value.__code__, _bound(value), vars(value), used


def _bound(function: FunctionType) -> tuple[Any, ...]:
    return function.__defaults__, function.__kwdefaults__, [each.cell_contents for each in function.__closure__ or ()]


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _instructions(inner)


def _is_library(module: ModuleType) -> bool:
    top, file = module.__name__.partition(".")[0], vars(module).get("__file__")
    if top == "__main__":
        return False
    return top == "drmg" or top in sys.builtin_module_names or str(file).startswith(LIBRARIES)


def _state(value: Any) -> Any:
    """What any other object is made of: as pickle sees it, but for the wrappers of functions, which pickle names."""
    if isinstance(value, property):
        return value.fget, value.fset, value.fdel
    if isinstance(value, functools.cached_property):
        return [value.func]
    if isinstance(value, GetSetDescriptorType | MemberDescriptorType):
        return []
    if callable(getattr(value, "__wrapped__", None)):  # static and class methods, caches, and compiled functions
        return [value.__wrapped__]
    reducer = copyreg.dispatch_table.get(type(value))
    reduced = reducer(value) if reducer else value.__reduce_ex__(4)
    return [reduced] if isinstance(reduced, str) else [list(x) if isinstance(x, Iterator) else x for x in reduced]
