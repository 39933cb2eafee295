"""Stored files: written atomically, with a format version and no pickle.

An archive is an `.npz` file. Its entry `header` is JSON, in which `{"$array": name}` stands for another entry.
"""

import json
import os
import uuid
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import numpy as np

FORMAT_VERSION = 1

PathLike: TypeAlias = str | os.PathLike[str]
#: JSON values and arrays, nested in any way.
Record: TypeAlias = dict[str, Any]
Stored = TypeVar("Stored")


@contextmanager
def atomic(path: PathLike) -> Iterator[Path]:
    """Yield a path to write to, which replaces `path` only once the block has finished."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".draft-{uuid.uuid4().hex[:8]}{path.suffix}")
    try:
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_archive(path: PathLike, kind: str, record: Record) -> None:
    """Store `record` under exactly the name `path`."""
    arrays: dict[str, Any] = {}

    def set_aside(array: np.ndarray | np.generic) -> Any:
        if isinstance(array, np.generic):
            return array.item()
        name = f"array_{len(arrays)}"
        arrays[name] = array
        return {"$array": name}

    header = json.dumps({"drmg": FORMAT_VERSION, "kind": kind, "record": record}, default=set_aside)
    with atomic(path) as draft, draft.open("wb") as file:
        np.savez_compressed(file, allow_pickle=False, header=np.array(header), **arrays)


def read_archive(path: PathLike, builders: Mapping[str, Callable[[Record], Stored]]) -> Stored:
    """Open an archive, and rebuild what it holds with the builder for its kind."""
    header = _read_header(Path(path))
    if header["drmg"] > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {header['drmg']}; this drmg reads up to {FORMAT_VERSION}: upgrade it"
        )
    if header["kind"] not in builders:
        raise ValueError(f"{path} holds a {header['kind']}, not a {' or '.join(builders)}")
    try:
        return builders[header["kind"]](header["record"])
    except (KeyError, TypeError, IndexError) as error:
        raise ValueError(f"{path} is damaged: {error!r}") from error
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error


def _read_header(path: Path) -> Record:
    with path.open("rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                header = json.loads(
                    archive["header"].item(),
                    object_hook=lambda entry: archive[entry["$array"]] if "$array" in entry else entry,
                )
            return {"drmg": int(header["drmg"]), "kind": str(header["kind"]), "record": header["record"]}
        except (zipfile.BadZipFile, zlib.error, EOFError, OSError, NotImplementedError) as error:
            raise ValueError(f"{path} is truncated, damaged or not an .npz archive ({error})") from error
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise ValueError(f"{path} is an archive, but not one that drmg wrote") from error
