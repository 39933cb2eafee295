"""Draws a board. All frames of one environment have the same size, so that they make a video."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from drmg.envs.board import Board, Tile

# In pixels.
_TILE, _PIECE, _LINE, _MARGIN, _TEXT_WIDTH = 56, 26, 20, 12, 400
_INK, _FAINT = "#212121", "#616161"
_AGENT_COLOURS = ("#0b62a4", "#b84a00", "#1b7a43", "#8e3b9c")


def draw(heading: Sequence[str], board: Board, moves: Sequence[str]) -> np.ndarray:
    """The heading, the board with its legend, and a line per agent, as uint8 `(height, width, 3)`."""
    board_top = _MARGIN + _LINE * len(heading)
    legend_top = board_top + _TILE * len(board.tiles) + _MARGIN // 2
    width = max(_TILE * len(board.tiles[0]), _TEXT_WIDTH)
    image = Image.new("RGB", (width + 2 * _MARGIN, legend_top + _LINE * (1 + len(moves)) + _MARGIN // 2), "white")
    pen = ImageDraw.Draw(image)

    def write(top: int, text: str, colour: str) -> None:
        pen.text((_MARGIN, top), _shortened(text, 13, width), colour, _font(13))

    for at, line in enumerate(heading):
        write(_MARGIN + _LINE * at, line, _INK)
    for row, tiles in enumerate(board.tiles):
        for column, tile in enumerate(tiles):
            _draw_tile(pen, _MARGIN + _TILE * column, board_top + _TILE * row, tile)
    write(legend_top, board.legend, _FAINT)
    for agent, line in enumerate(moves):
        write(legend_top + _LINE * (1 + agent), line, _colour(agent))
    return np.array(image)


def _draw_tile(pen: ImageDraw.ImageDraw, left: int, top: int, tile: Tile) -> None:
    pen.rectangle((left, top, left + _TILE - 3, top + _TILE - 3), tile.ground.value)
    middle = left + _TILE // 2 - 1
    pen.text((middle, top + 10), _shortened(tile.label, 12, _TILE - 4), _INK, _font(12), anchor="mm")
    for at, piece in enumerate(tile.pieces):
        x, y = middle + (2 * at + 1 - len(tile.pieces)) * _PIECE // 2, top + (35 if tile.label else 27)
        pen.circle((x, y), _PIECE // 2, _colour(piece.agent))
        pen.text((x, y), piece.mark, "white", _font(14), anchor="mm")


def _colour(agent: int | None) -> str:
    return _INK if agent is None else _AGENT_COLOURS[agent % len(_AGENT_COLOURS)]


def _shortened(text: str, size: int, width: int) -> str:
    text = text[:width]  # so that a very long name is not measured letter by letter
    while _font(size).getlength(text) > width:
        text = text[:-2] + "…"
    return text


@cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    """Matplotlib's font, which has far more letters than Pillow's own."""
    return ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf"), size)
