"""A cache of compiled code that cannot go stale."""

import os
import pickle
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
import platformdirs
from numba.core.caching import IndexDataCacheFile

from drmg.support import checksums


@contextmanager
def replaced(module: Any, name: str, value: Any) -> Iterator[None]:
    """Change a setting of the compiler for the block alone, so that other packages keep theirs."""
    theirs = getattr(module, name)
    setattr(module, name, value)
    try:
        yield
    finally:
        setattr(module, name, theirs)


def cached_njit(function: Callable[..., Any], **options: Any) -> Any:
    """`numba.njit`, with our cache."""
    folder = _folder_for(Path(function.__code__.co_filename))
    with replaced(numba.config, "CACHE_DIR", str(folder or "")):  # Numba reads it while it decorates
        dispatcher = numba.njit(cache=folder is not None, **options)(function)
    if folder is not None and not numba.config.DISABLE_JIT:
        # The folder's name covers the source, so neither the file's path nor its date matters: installs share code.
        dispatcher._cache._cache_file = _CheckedFiles(folder, dispatcher._cache._impl.filename_base, source_stamp=None)
    return dispatcher


def is_cached(dispatcher: Any) -> bool:
    """Whether an earlier process has left compiled code for a function of `cached_njit`."""
    files = getattr(dispatcher._cache, "_cache_file", None)
    return bool(files and files._load_index())


@cache
def _folder_for(file: Path) -> Path | None:
    """Named after a module's imports, since Numba misses an edit to a callee or a constant in another file."""
    root, options = cache_folder(), checksums.PACKAGE / "support/jit.py"
    return root and root / f"compiled-{checksums.imports_checksum(file, options, in_functions=False)[:16]}"


@cache
def cache_folder() -> Path | None:
    """None where it cannot be written: every process then compiles for itself."""
    folder = Path(numba.config.CACHE_DIR or platformdirs.user_cache_dir("drmg"))
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    return folder if os.access(folder, os.W_OK) else None


class _CheckedFiles(IndexDataCacheFile):
    """Numba's files, each with a checksum and its own key. Whatever is wrong with one, it counts as absent."""

    def save(self, key: Any, data: Any) -> None:
        content = self._dump((key, data))
        super().save(key, (zlib.crc32(content), content))

    def load(self, key: Any) -> Any:
        with suppress(Exception):
            checksum, content = super().load(key)
            if zlib.crc32(content) == checksum:
                own_key, data = pickle.loads(content)
                return data if own_key == key else None  # two processes may have chosen one file for two keys
        return None

    def _load_index(self) -> dict[Any, str]:
        with suppress(Exception):
            return dict(super()._load_index())
        return {}
