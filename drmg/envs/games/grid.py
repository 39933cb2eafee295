"""Cells and moves of the games that are played on a grid."""

import itertools
from typing import NamedTuple, TypeAlias

#: A row, counted from the top, and a column.
Cell: TypeAlias = tuple[int, int]

MOVES = ("up", "right", "down", "left", "stay")
UP, RIGHT, DOWN, LEFT, STAY = range(5)
_OFFSETS = ((-1, 0), (0, 1), (1, 0), (0, -1), (0, 0))


class Grid(NamedTuple):
    """A rectangle with a wall around it."""

    rows: int
    columns: int

    def cells(self) -> list[Cell]:
        """In reading order."""
        return list(itertools.product(range(self.rows), range(self.columns)))

    def after(self, cell: Cell, move: int) -> Cell:
        """Where `move` leads. Against the wall, that is `cell` itself."""
        row, column = cell[0] + _OFFSETS[move][0], cell[1] + _OFFSETS[move][1]
        return (row, column) if 0 <= row < self.rows and 0 <= column < self.columns else cell
