"""Packages that only some users need."""

import importlib
from types import ModuleType


def import_extra(module: str, extra: str) -> ModuleType:
    """Import `module`, which comes with the optional dependencies named `extra`, or say how to install them."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f'this needs the extra "{extra}" ({error}): in your clone of drmg, run pip install ".[{extra}]"',
            name=error.name,
        ) from error
