"""What a game shows of its state: one description, from which both the text and the picture are made."""

import math
from collections.abc import Callable, Sequence
from enum import Enum
from typing import NamedTuple

_TRACK_WIDTH, _TRACK_HEIGHT = 10, 4


class Ground(Enum):
    """What a tile is, with its colour."""

    PLAIN = "#eceff1"
    GOOD = "#b9e4bc"
    RISKY = "#fbe3a1"
    BAD = "#f4b6ae"
    WATER = "#c5e3f6"
    VOID = "#ffffff"


class Piece(NamedTuple):
    """A marker of up to two characters, in its agent's colour, or in black if it stands for everyone."""

    mark: str = "@"
    agent: int | None = None


class Tile(NamedTuple):
    """One square of a board, with a label of a few characters."""

    label: str = ""
    ground: Ground = Ground.PLAIN
    pieces: Sequence[Piece] = ()


class Board(NamedTuple):
    """Equally long rows of tiles, top first, and a line that explains them. Its size is the same in every state."""

    tiles: Sequence[Sequence[Tile]]
    legend: str = ""


def track(count: int, position: int | None, tile: Callable[[int], Tile], legend: str) -> Board:
    """`count` tiles in reading order, with a marker at `position`. Of several pages, the one that holds it."""
    width = min(count, _TRACK_WIDTH)
    page = min(math.ceil(count / width), _TRACK_HEIGHT) * width
    first = (position or 0) // page * page
    tiles = [tile(at) if at < count else Tile(ground=Ground.VOID) for at in range(first, first + page)]
    if position is not None:
        tiles[position - first] = tiles[position - first]._replace(pieces=[Piece()])
    return Board([tiles[at : at + width] for at in range(0, page, width)], legend)
