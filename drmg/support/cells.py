"""What the cells of a CSV file mean, and how a name is written so that a spreadsheet keeps it as text."""

import math
import re
from collections.abc import Sequence
from enum import Enum
from pathlib import Path
from typing import TypeAlias

import numpy as np

#: A whole number, or a name.
Label: TypeAlias = int | str

FLAGS = {"true": True, "yes": True, "1": True, "1.0": True, "false": False, "no": False, "0": False, "0.0": False}
NUMBER = re.compile(r"([+-]?(?=[.,]?\d)\d*([.,])?\d*(?:e[+-]?\d+)?)\s*(%)?", re.IGNORECASE)
#: 1,234 and 1.234 are each a little over one in some countries, and over a thousand in others.
MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
#: Floats hold every whole number up to here.
MAX_INTEGER = 2**53


class Kind(Enum):
    """What a column holds. The value is what messages call it."""

    INTEGER = "a whole number"
    NUMBER = "a finite number"
    FLAG = "true, false, 1 or 0"
    LABEL = "a name or a number"


def as_text(name: str) -> str:
    """The cell for a name: behind an apostrophe, unless a spreadsheet and `CellReader` would both leave it alone."""
    harmless = name[:1].isalpha() and name == name.strip() and name.lower() not in ("true", "false")
    return name if harmless else f"'{name}"


def inert(text: str) -> str:
    """The cell for a label in a table of results: behind an apostrophe only if a spreadsheet would run it."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


class CellReader:
    """Converts the cells of one file, whose numbers must all have the same decimal mark."""

    def __init__(self, path: Path, delimiter: str) -> None:
        self.labels: dict[str, dict[Label, int]] = {}
        self._path = path
        self._usual_mark = {",": ".", ";": ","}.get(delimiter)
        #: Where each mark was first seen, in a cell that proves it a decimal mark (True) or in one that does not.
        self._marks: dict[tuple[str, bool], str] = {}

    def read(self, column: str, kind: Kind, cells: Sequence[str], lines: Sequence[int]) -> np.ndarray:
        """Some cells of one column as an array. Each distinct cell is converted once."""
        values: dict[str, float | None] = dict.fromkeys(cells)

        def place(cell: str) -> str:
            return f"{self._path}, line {lines[cells.index(cell)]}, column {column}"

        for cell in values:
            if not cell.strip():
                raise ValueError(f"{place(cell)}: the cell is empty")
            value, mark = self._convert(column, kind, cell)
            if value is None:
                raise ValueError(f"{place(cell)}: {cell.strip()[:80]!r} is not {kind.value}")
            if mark and (mark, True) not in self._marks:
                key = (mark, not MAYBE_THOUSANDS.fullmatch(cell.strip()))
                if key not in self._marks:
                    self._marks[key] = f"{place(cell)}: {cell.strip()!r}"
            values[cell] = value
        dtype = {Kind.NUMBER: np.float64, Kind.FLAG: np.bool_}.get(kind, np.int64)
        return np.fromiter(map(values.__getitem__, cells), dtype, len(cells))

    def check_decimal_marks(self) -> None:
        """Refuse a file in which a point or a comma may separate thousands."""
        proved = [mark for mark, proves in self._marks if proves]
        decimal = proved[0] if proved else self._usual_mark
        for (mark, _), place in self._marks.items():
            if mark != decimal:
                raise ValueError(
                    f"{place} is ambiguous, as {mark!r} may not be this file's decimal mark: use one mark throughout"
                    " and no thousands separators, such as 1250 or 1.2500"
                )

    def _convert(self, column: str, kind: Kind, cell: str) -> tuple[float | None, str | None]:
        """A cell's value, or None if it is not of this kind; and the decimal mark that this reading relies on."""
        if kind is Kind.FLAG:
            return FLAGS.get(cell.strip().lower()), None
        number, mark = _number(cell)
        if kind is Kind.NUMBER:
            return number, mark
        whole = int(number) if number is not None and number.is_integer() and abs(number) < MAX_INTEGER else None
        if kind is Kind.INTEGER:
            return whole, mark
        seen = self.labels.setdefault(column, {})
        # As a label, 3.0 is the 3 of a program that writes floats; but 007 and 1e3 are names.
        if whole is None or not re.fullmatch(r"[+-]?(0|[1-9]\d*)([.,]0*)?|-?\d[.,]\d+[eE]\+\d+", cell.strip()):
            return seen.setdefault(_name(cell), len(seen)), None
        return seen.setdefault(whole, len(seen)), mark


def _number(cell: str) -> tuple[float | None, str | None]:
    match = NUMBER.fullmatch(cell.strip().replace("\N{MINUS SIGN}", "-"))
    if match is None:
        return None, None
    digits, mark, percent = match.groups()
    number = float(digits.replace(",", ".")) / (100 if percent else 1)
    return (number if math.isfinite(number) else None), mark


def _name(cell: str) -> str:
    """Undo `as_text`."""
    return cell[1:] if as_text(cell[1:]) == cell and cell[0] == "'" else cell.strip()
