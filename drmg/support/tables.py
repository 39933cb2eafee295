"""The one reader of users' CSV files, as people and spreadsheets save them.

    table = read_csv(
        "log.csv",
        required={"step": Kind.INTEGER, "state": Kind.LABEL, "action_*": Kind.INTEGER, "reward_*": Kind.NUMBER},
        optional={"terminated": Kind.FLAG},
        aliases={"done": "terminated"},
    )
    table["step"]                      # (N,) int64
    table["action_*"]                  # (N, n), from action_0, action_1, ...; a lone "action" is action_0
    table.get("terminated")            # (N,) bool, or None
    table.labels["state"]              # the distinct cells, which table["state"] indexes
    raise table.error(7, "step", "is past the horizon")  # "log.csv, line 9, column step: 31 is past the horizon"

Cells are converted a batch of lines at a time, so memory is about 8 bytes a cell, and twice that at the peak.
"""

import csv
import difflib
import itertools
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

import numpy as np

from drmg.support.arrays import BoolArray, IntArray
from drmg.support.cells import CellReader, Kind, Label
from drmg.support.storage import PathLike

__all__ = ["MAX_BYTES", "Kind", "Table", "read_csv"]

MAX_BYTES = 500_000_000
#: The header must be among this many first lines.
HEADER_LINES = 50
BATCH_LINES = 4096
#: Columns that are never read: `note`, `comments`, `# anything`.
REMARK = re.compile(r"#|(note|comment|remark|description)", re.IGNORECASE)


@dataclass(frozen=True)
class Table:
    """The N lines of a file, as typed columns.

    Attributes:
        path: The file.
        lines: `(N,)`, each entry's line in the file, counting from 1.
        columns: Each column that is present, `(N,)`, under the name that was asked for.
        labels: For each column of kind LABEL, its distinct cells in order of appearance: an int for a whole number,
            and a str for any other. The column holds indices into them.
    """

    path: Path
    lines: IntArray
    columns: dict[str, np.ndarray]
    labels: dict[str, list[Label]]

    def __len__(self) -> int:
        return len(self.lines)

    def __contains__(self, name: str) -> bool:
        return name.replace("*", "0") in self.columns

    def __getitem__(self, name: str) -> np.ndarray:
        """A column `(N,)`, or a family such as "reward_*" `(N, n)`."""
        if name.endswith("*"):
            return np.stack([self.columns[member] for member in self.family(name)], axis=1)
        return self.columns[name]

    def get(self, name: str) -> np.ndarray | None:
        """Like `table[name]`, but None for an optional column that is absent."""
        return self[name] if name in self else None  # noqa: SIM401

    def family(self, name: str) -> list[str]:
        """The columns that "reward_*" stands for: `["reward_0", "reward_1"]`."""
        return list(itertools.takewhile(self.__contains__, (f"{name[:-1]}{at}" for at in itertools.count())))

    def error(self, index: int | np.integer, column: str, problem: str) -> ValueError:
        """An error to raise, in which `problem` follows the file, line, column and value of entry `index`."""
        value = self.columns[column][index].item()
        shown = self.labels[column][value] if column in self.labels else value
        return ValueError(f"{self.path}, line {self.lines[index]}, column {column}: {shown!r} {problem}")

    def refuse(self, bad: BoolArray, column: str, problem: str) -> None:
        """Raise `error` for the first entry that is `bad`, `(N,)`, if there is one."""
        if bad.any():
            raise self.error(bad.argmax(), column, problem)


def read_csv(
    path: PathLike,
    required: Mapping[str, Kind],
    optional: Mapping[str, Kind] | None = None,
    *,
    aliases: Mapping[str, str] | None = None,
    ignore_others: bool = False,
) -> Table:
    """Read a UTF-8 file of at most `MAX_BYTES`, with commas, semicolons or tabs between its cells.

    A title above the header, empty rows and columns, spaces around cells, and case and punctuation in the header
    make no difference. No cell that is read may be empty.

    Args:
        path: The file.
        required: The columns that it must have. A name such as "action_*" stands for action_0, action_1, ...
        optional: The columns that it may have.
        aliases: Other names for columns, each with the name that it stands for.
        ignore_others: Whether to skip unknown columns. One that looks like a slip for a known column is refused anyway.
    """
    path = Path(path)
    if (size := path.stat().st_size) > MAX_BYTES:
        raise ValueError(f"{path} has {size:,} bytes; the limit for a table is {MAX_BYTES:,}")
    schema = _Schema(required, {**required, **(optional or {})}, aliases or {}, ignore_others)
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            return _read(path, file, schema)
    except UnicodeDecodeError as error:
        raise ValueError(f'{path} is not UTF-8 text ({error.reason}): save it as "CSV UTF-8"') from None


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


@dataclass(frozen=True)
class _Schema:
    """The columns that a caller asks for."""

    required: Mapping[str, Kind]
    kinds: Mapping[str, Kind]
    aliases: Mapping[str, str]
    ignore_others: bool

    def column(self, heading: str) -> str | None:
        """The column that a cell of the header names."""
        if REMARK.match(heading.strip()):
            return None
        for name in (*self.kinds, *self.aliases):
            numbered = r"(\d{0,4})" if name.endswith("*") else "()"
            if match := re.fullmatch(_plain(name) + numbered, _plain(heading)):
                return self.aliases.get(name, name).replace("*", str(int(match[1] or 0)))
        return None

    def kind(self, column: str) -> Kind:
        return self.kinds.get(column) or self.kinds[re.sub(r"\d+$", "*", column)]

    def positions(self, header: list[str], place: str) -> dict[str, int]:
        """Where in a line each column is."""
        columns = [self.column(heading) for heading in header]
        found = {column: at for at, column in enumerate(columns) if column}
        for at, (heading, column) in enumerate(zip(header, columns, strict=True)):
            if column is None:
                self._check_unknown(heading.strip(), found, place)
            elif found[column] != at:
                raise ValueError(f"{place}: both {heading!r} and {header[found[column]]!r} name the column {column}")
        needed = [name.replace("*", "0") for name in self.required]
        for name in (name for name in self.kinds if name.endswith("*")):
            count = sum(bool(re.fullmatch(name[:-1] + r"\d+", column)) for column in found)
            needed += [f"{name[:-1]}{at}" for at in range(count)]
        if missing := [column for column in dict.fromkeys(needed) if column not in found]:
            raise ValueError(f"{place}: the header has no column {', '.join(missing)}; {self.describe()}")
        return found

    def _check_unknown(self, heading: str, found: Mapping[str, int], place: str) -> None:
        if not heading or REMARK.match(heading):
            return
        number = re.search(r"\d*$", heading)[0] or "0"  # type: ignore[index]
        absent = [column for name in self.kinds if (column := name.replace("*", number)) not in found]
        if nearest := difflib.get_close_matches(heading.lower(), absent, n=1, cutoff=0.75):
            problem = f"did you mean {nearest[0]!r}?"
        elif not self.ignore_others:
            problem = f"{self.describe()}."
        else:
            return
        raise ValueError(f"{place}: unknown column {heading!r}; {problem} To have it skipped, call it '# {heading}'")

    def describe(self) -> str:
        optional = [name for name in self.kinds if name not in self.required]
        listed = ", ".join(self.required) + (f", and optionally {', '.join(optional)}" if optional else "")
        return f"the columns are {listed.replace('*', '0...')}"


def _read(path: Path, file: TextIO, schema: _Schema) -> Table:
    top = list(itertools.islice(file, HEADER_LINES))
    skipped, delimiter = _find_header(path, top, schema)
    rows = _rows(path, itertools.chain(top[skipped:], file), delimiter, skipped)
    line, header = next(rows)
    positions = schema.positions(header, f"{path}, line {line}")
    reader = CellReader(path, delimiter)
    lines: list[IntArray] = []
    parts: dict[str, list[np.ndarray]] = {column: [] for column in positions}
    while batch := list(itertools.islice(rows, BATCH_LINES)):
        numbers, cells = _transpose(path, batch, header)
        lines.append(np.array(numbers, dtype=np.int64))
        for column, at in positions.items():
            parts[column].append(reader.read(column, schema.kind(column), cells[at], numbers))
    if not lines:
        raise ValueError(f"{path} has a header, on line {line}, but nothing below it")
    reader.check_decimal_marks()
    columns = {column: np.concatenate(parts.pop(column)) for column in positions}
    return Table(path, np.concatenate(lines), columns, {name: list(seen) for name, seen in reader.labels.items()})


def _find_header(path: Path, top: list[str], schema: _Schema) -> tuple[int, str]:
    """The index of the first line that names the most columns, and the delimiter with which it does."""
    named = {
        (at, delimiter): len({schema.column(cell) for cell in line[:10_000].split(delimiter)} - {None})
        for at, line in enumerate(top)
        for delimiter in ",;\t"
    }
    if not any(named.values()):
        raise ValueError(
            f"{path} has no header in its first {HEADER_LINES} lines, with commas, semicolons or tabs between the"
            f" names; {schema.describe()}"
        )
    return max(named, key=named.__getitem__)


def _rows(path: Path, lines: Iterator[str], delimiter: str, skipped: int) -> Iterator[tuple[int, list[str]]]:
    """The rows that hold anything, each with the line on which it starts."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    line = skipped + 1
    try:
        for row in reader:
            if "".join(row).strip():
                yield line, row
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"{path}, line {line}: {error}; is a quotation mark left open?") from None


def _transpose(
    path: Path, batch: list[tuple[int, list[str]]], header: list[str]
) -> tuple[tuple[int, ...], list[tuple[str, ...]]]:
    """The line numbers and the columns of a batch, with empty cells where a line is short."""
    numbers, rows = zip(*batch, strict=True)
    headed = list(itertools.zip_longest(header, *rows, fillvalue=""))
    # Only the first column may go unnamed: pandas and R put line numbers there.
    for _, *cells in (column for column in headed[1:] if not column[0].strip()):
        for line, cell in zip(numbers, cells, strict=True):
            if cell.strip():
                raise ValueError(f"{path}, line {line}: {cell!r} stands in a column that the header does not name")
    return numbers, [column[1:] for column in headed]
