"""Opens any file that drmg saved."""

from typing import Any

from drmg.game import Game, Policy
from drmg.support.storage import PathLike, read_archive


def load(path: PathLike) -> Any:
    """The game, policy or learner that `save` wrote to `path`. Nothing in the file is run."""
    return read_archive(path, {"game": Game.from_record, "policy": Policy.from_record})
