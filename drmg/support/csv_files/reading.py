"""From a CSV file or a data frame to the columns that a caller asks for."""

import contextlib
import io
import os
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from drmg.support.arrays import IntArray
from drmg.support.csv_files.columns import CsvColumns, Lines, Positions, Schema
from drmg.support.csv_files.fields import FieldReader, Kind, are_plain
from drmg.support.csv_files.text import DELIMITERS, CsvText

if TYPE_CHECKING:
    from pandas import DataFrame

#: So many bytes at a time stay in the processor's cache.
_SCANNED_BYTES = 65_536


def read_csv(source: Any, schema: Schema) -> CsvColumns:
    """Read the file or data frame `source` by the rules of docs/formats.md."""
    if isinstance(source, str | os.PathLike):
        return _read_file(CsvText(source, schema), schema)
    if hasattr(source, "itertuples"):
        return _read_frame(source, schema)
    raise ValueError(f"a table must be the path of a CSV file or a data frame, not a {type(source).__name__}")


def _read_file(text: CsvText, schema: Schema) -> CsvColumns:
    header, lines = schema.translate(text.name, text.header, text.checked_lines())
    found = schema.positions(header, f"{text.name}, line {text.header_line}")
    places = [at for at, _, _ in found.values()]
    if header != text.header or not (even := text.even_lines(max(places) + 1)):
        even, places = text.evened(lines, found), list(range(len(places)))
    body, numbers = even
    if not len(numbers):
        raise ValueError(f"{text.name} has a header, but nothing below it")
    usual = DELIMITERS[text.delimiter]
    mark = "," if text.delimiter != "," and b"," in body and body.count(b",") > body.count(b".") else "."
    if mark == usual or not re.search(rb"[%b]\d{3}\b" % mark.encode(), body):  # so it cannot separate thousands
        # A refusal needs the fields as they were written, to quote them or to weigh their decimal marks.
        with contextlib.suppress(ValueError, OverflowError):
            kinds = dict(zip(places, (kind for _, kind, _ in found.values()), strict=True))
            return _convert(text.name, numbers, found, _typed(body, text.delimiter, kinds, mark), mark, is_settled=True)
    return _convert(text.name, numbers, found, _split(body, text.delimiter, places, mark, object), usual)


def _typed(body: bytes, delimiter: str, kinds: dict[int, Kind], mark: str) -> list[np.ndarray]:
    """The columns as numbers where all their fields are plain ones. But labels such as 007 and 1e3 stay text."""
    columns = dict(zip(kinds, _split(body, delimiter, list(kinds), mark, None), strict=True))
    parsed = [at for at, kind in kinds.items() if kind is Kind.LABEL and not isinstance(columns[at][0], str)]
    if parsed and not _has_leading_zero(body):
        parsed = [at for at in parsed if not (columns[at].dtype.kind == "i" and are_plain(columns[at], Kind.INTEGER))]
    if parsed:
        columns.update(zip(parsed, _split(body, delimiter, parsed, mark, object), strict=True))
    return list(columns.values())


def _has_leading_zero(body: bytes) -> bool:
    """Whether a field may start with a 0 and another digit, after any sign. A regular expression is slower."""
    text = np.frombuffer(b"\n" + body.replace(b"-", b"").replace(b"+", b""), np.uint8)
    for first in range(0, len(text), _SCANNED_BYTES):
        part = text[first : first + _SCANNED_BYTES + 2]
        before, after = part[:-2], part[2:]
        starts = (before <= ord(",")) | (before == ord(";"))  # spaces, line ends and quotation marks precede the comma
        if (starts & (part[1:-1] == ord("0")) & (after >= ord("0")) & (after <= ord("9"))).any():
            return True
    return False


def _split(body: bytes, delimiter: str, places: list[int], mark: str, dtype: Any) -> list[np.ndarray]:
    """The columns at these places. Without a `dtype`, pandas chooses one for each."""
    import pandas as pd

    # Before pandas 3.1, the default converter can miss a number's last digits. Since then, the option is deprecated.
    is_old = tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1)
    exact: dict[str, Any] = {"float_precision": "round_trip"} if is_old else {}
    frame = pd.read_csv(
        io.BytesIO(body),
        sep=delimiter,
        decimal=mark,
        header=None,
        usecols=places,
        dtype=dtype,
        na_filter=False,
        skipinitialspace=True,
        low_memory=False,  # or each part of a column would get a type of its own
        **exact,
    )
    return [np.asarray(frame[at]) for at in places]


def _read_frame(frame: "DataFrame", schema: Schema) -> CsvColumns:
    import pandas as pd

    def as_lines(frame: "DataFrame") -> Lines:
        yield from enumerate(frame.astype(object).where(frame.notna(), "").itertuples(index=False, name=None))

    frame = frame.reset_index([each for each in frame.index.names if schema.column(str(each)) and each not in frame])
    name, headings, numbers = "the data frame", list(map(str, frame)), np.arange(len(frame))
    header, lines = schema.translate(name, headings, as_lines(frame))
    found = schema.positions(header, name)
    if header != headings:
        rows = list(lines)
        frame, numbers = pd.DataFrame([line for _, line in rows], dtype=object), np.array([at for at, _ in rows])
    if not len(numbers):
        raise ValueError(f"{name} has a header, but nothing below it")
    columns = (frame.iloc[:, at] for at, _, _ in found.values())
    fields = [each.to_numpy(None if each.dtype.kind in "biuf" else object) for each in columns]
    return _convert(name, numbers, found, fields, ".")


def _convert(
    name: str,
    lines: IntArray,
    found: Positions,
    fields: Sequence[np.ndarray],
    mark: str | None,
    is_settled: bool = False,
) -> CsvColumns:
    """`mark` is the decimal mark. Unless it `is_settled`, a number can prove that it is the other one."""
    reader = FieldReader(name, lines)
    columns = {column: reader.read(column, found[column][1], each) for column, each in zip(found, fields, strict=True)}
    reader.check_decimal_marks(mark if is_settled else reader.proven_mark() or mark)
    return CsvColumns(name, lines, columns, reader.labels, {column: each[2] for column, each in found.items()})
