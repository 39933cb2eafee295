"""A user's own code: a learner's class, given as it is or as `module:Class`, and a game's `module:function`."""

import functools
import hashlib
import importlib
import io
import pickle
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle

from drmg.learners.fingerprint import Fingerprint
from drmg.learners.user_modules import LIBRARIES, files_behind, import_afresh, is_local, module_file
from drmg.support.source import source_checksum

#: The checksum of each file that cannot be imported afresh, as this process first saw it.
_FIRST_SEEN: dict[Path, str] = {}
_MAKE_IT_LATER = "make it in the constructor, or put the class in a file and name it as module:Class"


class Found(NamedTuple):
    """What a `module:name` stands for, with the source behind it."""

    value: Any
    file: Path
    files: dict[str, Path]  # by module
    local: set[str]  # the modules that were imported afresh


def find(name: str, folder: Path, what: str) -> Found:
    """Import `module:name` from `folder`, the working folder or the installed modules. `what` is for messages."""
    module, _, attribute = name.partition(":")
    if not names_code(name) or module == "__main__":
        raise ValueError(f"the {what} Mine in the file mine.py is written as mine:Mine, not {name!r}")
    folders, package = tuple(dict.fromkeys(str(each.resolve()) for each in (folder, Path()))), module.split(".")[0]
    with first_on_path(folder):
        if (file := module_file(module)) is None:
            raise ValueError(f"{name}: there is no module {module} in {', '.join(folders)}, and none is installed")
        try:
            modules = import_afresh(module, folders, files_behind([module], package))
        except Exception as error:
            raise ValueError(f"{name} cannot be imported: {describe(error)}") from error
        files = files_behind(modules, package)  # now with those that it named only while it ran
    value = getattr(modules[module], attribute, None)
    if not (isinstance(value, type) if what == "class" else callable(value)):
        raise ValueError(f"{file} has no {what} {attribute}")
    local = {each for each, path in files.items() if is_local(each, path, folders)}
    _check_unchanged(name, {each: source_checksum(files[each]) for each in files.keys() - local}, files.get)
    return Found(value, file, files, local)


def names_code(name: str) -> bool:
    """Whether `name` has the form `module:name`."""
    module, _, attribute = name.partition(":")
    return all(part.isidentifier() for part in (*module.split("."), attribute))


class OwnCode:
    """A user's class as it was when it was given, or found in `folder`, the working folder or an installed module.

    Modules in those two folders are imported afresh and travel by value. So they reach other machines, and an edit can
    neither change a study that is under way nor be missed by the next one in the same process. A class that is given
    as it is travels by value too.

    Attributes:
        name: `module:Class`, or the name of a class that was given.
        checksum: Of the module's file, or the `Fingerprint` of a class that was given.
        imports_checksum: Of the files of the user's modules that it imports.
    """

    def __init__(self, source: str | type, folder: Path = Path()) -> None:
        self._kind: Any
        if isinstance(source, type):
            traced = fingerprint(source, "learner", _MAKE_IT_LATER)
            self._kind, self.name, self.checksum = source, source.__name__, traced.checksum
            self._local = traced.modules - {"__main__"}
            files = files_behind({*traced.imports, source.__module__} - traced.modules, source.__module__.split(".")[0])
            files = {each: path for each, path in files.items() if each not in self._local}
        else:
            self._kind, file, files, self._local = find(source, folder, "class")
            self.name, self.checksum = source, source_checksum(file)
        checksums = {each: source_checksum(path) for each, path in files.items()}
        self.imports_checksum = hashlib.sha256(repr(checksums).encode()).hexdigest()
        self._installed = {each: checksums[each] for each in files.keys() - self._local}
        self._packed: bytes | None = None
        _check_unchanged(self.name, self._installed, files.get)

    def load(self) -> type:
        """The class."""
        if self._kind is None:
            _check_unchanged(self.name, self._installed, module_file)
            self._kind = _unpack(self._packed)
        return self._kind

    def pack(self) -> bytes:
        """The class and the local code that it uses, for another process."""
        if self._packed is None:
            try:
                self._packed = _by_value(self._kind, self._local)
            except (pickle.PicklingError, TypeError, RecursionError) as error:
                raise ValueError(
                    f"learner {self.name} cannot be sent to another process ({error}): keep locks, open files and"
                    " circular imports out of its modules' top level, or install them as a package"
                ) from error
        return self._packed

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_packed": self.pack(), "_kind": None}


def fingerprint(kind: type, what: str, advice: str) -> Fingerprint:
    """That of a user's class. `what` it is and the `advice` are for the message if there can be none."""
    try:
        return Fingerprint(kind)
    except (pickle.PicklingError, TypeError, ValueError, RecursionError) as error:
        raise ValueError(
            f"{what} {kind.__name__} uses a global or a class attribute whose changes drmg cannot notice ({error}):"
            f" {advice}"
        ) from error


def _check_unchanged(name: str, checksums: dict[str, str], file_of: Callable[[str], Path | None]) -> None:
    for module, checksum in checksums.items():
        file = file_of(module)
        if file is None or _FIRST_SEEN.setdefault(file, source_checksum(file)) != checksum:
            raise ValueError(
                f"{name} uses the module {module}, which this process lacks or has loaded from other"
                " source: install the same everywhere, and restart Python and any workers"
            )


class _Pickler(cloudpickle.Pickler):
    """Also sends by value what two decorators of `functools` make, which cloudpickle cannot."""

    local: set[str]

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, functools._lru_cache_wrapper) and value.__module__ in {*self.local, "__main__"}:
            return _cached, (value.__wrapped__, value.cache_parameters())
        if isinstance(value, functools.cached_property):
            return functools.cached_property, (value.func,), {"attrname": value.attrname}
        return super().reducer_override(value)


def _cached(function: Any, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _by_value(kind: type, local: set[str]) -> bytes:
    # Cloudpickle sends by value whatever sys.modules lacks, so only the others need registering.
    loaded = local & sys.modules.keys() - cloudpickle.list_registry_pickle_by_value()
    with ExitStack() as stack:
        for module in map(sys.modules.__getitem__, loaded):
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        pickler = _Pickler(packed := io.BytesIO())
        pickler.local = local
        pickler.dump(kind)
    return packed.getvalue()


_unpack = functools.lru_cache(maxsize=32)(pickle.loads)


@contextmanager
def first_on_path(folder: Path) -> Iterator[None]:
    """Within the block, imports look in `folder` and in the working folder first."""
    folders = [str(each.resolve()) for each in (folder, Path())]
    sys.path[:0] = folders
    importlib.invalidate_caches()
    try:
        yield
    finally:
        for each in folders:
            sys.path.remove(each)


def describe(error: BaseException) -> str:
    """An exception in one line, with the last place in a user's code that it passed."""
    library = (str(Path(__file__).parents[1]), *LIBRARIES, "<")
    theirs = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith(library)]
    place = f" ({Path(theirs[-1].filename).name}, line {theirs[-1].lineno})" if theirs else ""
    return f"{type(error).__name__}: {' '.join(str(error).split())}{place}"
