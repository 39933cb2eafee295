"""A run's settings as plain records, and the names and checksums that are made from them."""

import hashlib
import json
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from drmg.learners.own import fingerprint
from drmg.support.storage import Record
from drmg.uncertainty import UncertaintySet

#: The settings that a run may leave out.
OPTIONAL = {"until": None, "score_every": 1, "plans_with": None}
_KEEP_PLAIN = "make it within worst_case"


def game_key(settings: Record) -> str:
    """A short name for the game of these flat settings. Those of drmg 0.1.0 have no checksum of the names."""
    return settings["game.checksum"][:16] + settings.get("game.names_checksum", "")[:8]


def flatten(settings: Record) -> Record:
    """The settings as one level, with keys such as `seed` and `game.horizon`."""
    flat = {}
    for key, value in settings.items():
        if isinstance(value, dict):
            inner = value.get("options", {}) | {name: each for name, each in value.items() if name != "options"}
            flat.update({f"{key}.{name}": inner[name] for name in sorted(inner, key=lambda name: name not in value)})
        else:
            flat[key] = value
    return flat


def as_json(value: Any) -> Any:
    """`value` as it would be after writing and reading it."""
    return json.loads(json.dumps(value, default=_plain, sort_keys=True))


def digest(value: Any) -> str:
    """A SHA-256 of anything that `as_json` takes."""
    return hashlib.sha256(json.dumps(value, default=_plain, sort_keys=True).encode()).hexdigest()


def slug(text: str, length: int = 40) -> str:
    """A text as part of a file's name."""
    return re.sub(r"[^A-Za-z0-9]+", "-", text)[:length].strip("-") or "x"


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, UncertaintySet):
        ours = type(value).__module__.startswith("drmg.")  # the checksum of drmg covers those
        return value.to_record() | ({} if ours else {"code": fingerprint(type(value), "set", _KEEP_PLAIN).checksum})
    raise ValueError(f"a setting must be a number, a text, a truth value or a list of them, not {value!r}")


def like_defaults(options: dict[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    """Count 1 and 1.0 as one setting, where the default is a float."""
    return {
        key: float(value) if type(value) is int and isinstance(defaults.get(key), float) else value
        for key, value in options.items()
    }
