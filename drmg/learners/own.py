"""A user's own learner, named as `module:Class`."""

import hashlib
import importlib
import importlib.util
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Self


@dataclass(frozen=True)
class OwnCode:
    """The file that defines a learner, as it was when it was found.

    A lone file in one of `folders` is run from `source`. So it reaches other machines, and an edit can neither change
    a study that is under way nor be missed by the next one in the same process. Anything else is imported.

    Attributes:
        name: `module:Class`.
        folders: Where to look first, for the module and for what it imports.
        file: Where it was found.
        source: The file's content.
    """

    name: str
    folders: tuple[str, ...]
    file: str
    source: bytes = field(repr=False)

    @classmethod
    def find(cls, name: str, folder: Path | None = None) -> Self:
        """Look for the module in `folder`, then in the working folder, then among the installed ones."""
        module, _, attribute = name.partition(":")
        if not all(part.isidentifier() for part in (*module.split("."), attribute)) or module == "__main__":
            raise ValueError(f"the class Mine in the file mine.py is written as mine:Mine, not {name!r}")
        folders = tuple(dict.fromkeys(str(each.resolve()) for each in (folder or Path(), Path())))
        file = next(filter(Path.is_file, (Path(each, f"{module}.py") for each in folders)), None)
        file = file or _imported_from(name, folders)
        return cls(name, folders, str(file), file.read_bytes())

    @property
    def digest(self) -> str:
        """A SHA-256 of `source`."""
        return hashlib.sha256(self.source).hexdigest()

    def load(self) -> type:
        """The class."""
        module, _, attribute = self.name.partition(":")
        lone = str(Path(self.file).parent) in self.folders
        if not lone and _imported_from(self.name, self.folders).read_bytes() != self.source:
            raise ValueError(f"the module of {self.name} differs from {self.file} as it was at the start")
        with _importing(self.name, self.folders):
            found = getattr(self._run(module) if lone else importlib.import_module(module), attribute, None)
        if not isinstance(found, type):
            raise ValueError(f"{self.file} has no class {attribute}")
        return found

    def _run(self, module: str) -> ModuleType:
        name = f"{module}_{self.digest[:12]}"  # hides no other module, and no other version of this one
        if name not in sys.modules:
            made = sys.modules[name] = ModuleType(name)
            made.__file__ = self.file
            try:
                exec(compile(self.source, self.file, "exec"), vars(made))
            except BaseException:
                del sys.modules[name]
                raise
        return sys.modules[name]


def _imported_from(name: str, folders: tuple[str, ...]) -> Path:
    module = name.partition(":")[0]
    with _importing(name, folders):
        spec = importlib.util.find_spec(module)
    if spec is None or spec.origin is None or not spec.has_location:
        raise ValueError(f"learner {name}: there is no module {module} in {', '.join(folders)}, and none is installed")
    return Path(spec.origin)


@contextmanager
def _importing(name: str, folders: tuple[str, ...]) -> Iterator[None]:
    """Put `folders` first on the path, and turn a fault of the user's module into one line."""
    sys.path[:0] = folders
    try:
        yield
    except Exception as error:
        raise ValueError(f"learner {name} cannot be imported: {describe(error)}") from error
    finally:
        for folder in folders:
            sys.path.remove(folder)


def describe(error: BaseException) -> str:
    """An exception in one line, with the last place in a user's code that it passed."""
    library = (str(Path(__file__).parents[1]), sys.prefix, sys.base_prefix, "<")
    theirs = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith(library)]
    place = f" ({Path(theirs[-1].filename).name}, line {theirs[-1].lineno})" if theirs else ""
    return f"{type(error).__name__}: {' '.join(str(error).split())}{place}"
