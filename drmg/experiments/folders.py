"""Folders of results, which one process writes at a time and which may be killed at any moment."""

import json
import os
import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from drmg.support.storage import DRAFTS, Record, atomic, draft_for


@contextmanager
def claim(folder: Path) -> Iterator[None]:
    """Keep other processes out of `folder` within the block, and clear away the drafts of one that was killed."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / ".lock").open("a") as lock:
        if sys.platform != "win32":
            import fcntl

            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)  # the system frees it, however we end
            except BlockingIOError:
                raise ValueError(f"another drmg is writing to {folder}") from None
        clear_drafts(folder)
        yield


def clear_drafts(folder: Path) -> None:
    """Remove the unfinished files and folders directly in `folder`."""
    for draft in folder.glob(DRAFTS):
        if draft.is_dir():
            shutil.rmtree(draft)
        else:
            draft.unlink()


def write_folder(folder: Path, files: Mapping[str, bytes]) -> None:
    """Make a new folder, which appears with all its files or not at all."""
    draft = draft_for(folder)
    draft.mkdir(parents=True)
    for name, content in files.items():
        with (draft / name).open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
    draft.rename(folder)


def write_text(path: Path, text: str) -> None:
    """Replace a file atomically."""
    with atomic(path) as draft:
        draft.write_bytes(text.encode())


def write_json(path: Path, record: Record) -> None:
    """Replace a file atomically."""
    write_text(path, json.dumps(record, indent=2) + "\n")


def read_json(path: Path) -> Record:
    """What `write_json` wrote."""
    try:
        record = json.loads(path.read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} is damaged: {error}") from None
    if not isinstance(record, dict):
        raise ValueError(f"{path} is not a file that drmg wrote")
    return record
