"""A file's text: where its header is, and whether pandas can be trusted with the lines below it.

pandas fills short lines up, lets a stray quotation mark swallow lines, and does not say which line a row came from.
So it gets only even text, in which each line is empty or one row with all that is read. Any other is evened out first.
"""

import csv
import gzip
import io
import itertools
import re
import zlib
from typing import Any

import numpy as np

from drmg.support.arrays import IntArray
from drmg.support.csv_files.columns import Lines, Positions, Schema
from drmg.support.csv_files.fields import Kind, read_number
from drmg.support.decoding import decode

MAX_BYTES = 500_000_000
#: The header must be among this many first lines.
HEADER_LINES = 50
#: Each delimiter, with the decimal mark that usually goes with it.
DELIMITERS = {",": ".", ";": ",", "\t": None, " ": "."}
#: All bytes that `plain` would not keep of a known heading.
_PUNCTUATION = bytes(byte for byte in range(256) if not bytes([byte]).isalnum())


class CsvText:
    """A file as its `header`, the number of that line, and the `body` below it, in UTF-8 and with its `delimiter`."""

    def __init__(self, path: Any, schema: Schema) -> None:
        self.name, content = str(path), decode(_content(path), path).removeprefix("\ufeff").encode()
        if b"\0" in content:  # pandas would end the field there
            number = len(content[: content.index(b"\0") + 1].splitlines())
            raise ValueError(f'{path}, line {number}: a zero byte is no text; save the file as "CSV UTF-8"')
        top = list(itertools.islice(_stream(content), HEADER_LINES))
        if not (found := _find_header(top, schema)):
            raise ValueError(f"{path} has no header in its first {HEADER_LINES} lines; {schema}")
        self.delimiter, at, line = found
        line = line.removeprefix("#").strip() if self.delimiter == " " else line
        self.header = [heading.strip() for heading in next(self._fields(line.encode(), at))[1]]
        self.header_line, self.body = at + 1, content[len("".join(top[: at + 1]).encode()) :]
        if top[at].startswith("#"):  # NumPy's delimiter need not be the one that its user typed in the header
            used = (each for each in (self.delimiter, *DELIMITERS) if each.encode() in self.body)
            self.delimiter = next(used, self.delimiter)
        self._unread = {place for place, heading in enumerate(self.header) if not schema.column(heading)}

    def even_lines(self, needed: int) -> tuple[bytes, IntArray] | None:
        """The lines that are not blank, and their numbers; if each has the `needed` fields, and no odd quoting."""
        delimiter, named = self.delimiter.encode(), len(self.header) - self.header[1:].count("")
        if not all(self.header[1:named]) or (delimiter == b" " and b"  " in self.body):
            return None
        body = b"\n%b\n" % (self.body.replace(b"\r\n", b"\n") if b"\r" in self.body else self.body).rstrip(b"\n")
        if named < len(self.header):  # a spreadsheet has saved empty columns
            body = body.replace(delimiter * (len(self.header) - named) + b"\n", b"\n")
        body = re.sub(rb"\n[ \t%b]+(?=\n)" % delimiter, b"\n", body)
        # Any other line may be blank if it starts with a space or an empty field.
        if re.search(rf'\n(?!\n)"?+[\s{self.delimiter}"]', body.decode()):
            return None
        quoted = rb'"(?<=[%b\n]")[^"\r\n]*"(?=[%b\n])' % (delimiter, delimiter)
        unquoted = re.sub(quoted, b"", body) if b'"' in body else body
        outline = unquoted.translate(None, bytes(range(256)).translate(None, delimiter + b'"\r\n'))
        widths = np.diff(np.flatnonzero(np.frombuffer(outline, np.uint8) == ord("\n")))
        (kept,), fewest = np.nonzero(widths > 1), named if delimiter == b" " else needed
        blank = len(widths) - len(kept)
        if b'"' in outline or b"\r" in outline or (blank and blank != len(re.findall(rb"\n(?=\n)", body))):
            return None
        is_even = ((widths[kept] >= fewest) & (widths[kept] <= named)).all()
        return (body, kept + self.header_line + 1) if is_even else None

    def checked_lines(self) -> Lines:
        """The lines that hold anything. Data in the fields that are not read is refused."""
        header, unread = self.header, self._unread
        for number, line in self._fields(self.body, self.header_line):
            if self.delimiter == " " and len(line) < len(header):
                raise self._error(number, "a field is missing, and spaces do not show which")
            for at in range(len(line)) if unread else range(len(header), len(line)):
                # Only the first column may go unnamed: pandas and R put line numbers there.
                if at and (at >= len(header) or not header[at]) and line[at].strip():
                    raise self._error(number, f"{line[at]!r} stands in a column that the header does not name")
                holds_a_row = at in unread and line[at].count(self.delimiter) >= len(header) - len(unread)
                if holds_a_row and len(line[at].splitlines()) > 1:
                    raise self._error(number, "a field holds further lines; is a quotation mark left open?")
            yield number, line

    def evened(self, lines: Lines, found: Positions) -> tuple[bytes, IntArray]:
        """Only the columns that were `found`, as text with a full row for each line; and the numbers of the lines."""
        text, numbers, places = io.StringIO(), [], [at for at, _, _ in found.values()]
        writer = csv.writer(text, delimiter=self.delimiter, quoting=csv.QUOTE_ALL)
        needed = {at: column for column, (at, kind, _) in found.items() if kind is not Kind.INTEGER_OR_EMPTY}
        last = max(needed)
        for number, line in lines:
            if len(line) <= last:  # refused at once, as filling short lines up could take far more than the file's size
                column = next(needed[at] for at in needed if at >= len(line))
                problem = f"the field is empty, as the line ends with {line[-1]!r:.80}"
                raise ValueError(f"{self.name}, line {number}, column {column}: {problem}")
            writer.writerow([line[at] if at < len(line) else "" for at in places])
            numbers.append(number)
        return text.getvalue().encode(), np.array(numbers)

    def _fields(self, text: bytes, skipped: int) -> Lines:
        if b'" ' in text and self.delimiter != " ":  # a strict reader would refuse spaces after a closing quote
            text = re.sub(rb'("[^"]*")(?: +(?=[%b\r\n]|$))?' % self.delimiter.encode(), rb"\1", text)
        reader = csv.reader(_stream(text), delimiter=self.delimiter, skipinitialspace=True, strict=True)
        number = skipped + 1
        try:
            for line in reader:
                if "".join(line).strip():
                    yield number, line
                number = skipped + reader.line_num + 1
        except csv.Error as error:
            raise self._error(number, f"{error}; is a quotation mark left open?") from None

    def _error(self, line: int, problem: str) -> ValueError:
        return ValueError(f"{self.name}, line {line}: {problem}")


def _content(path: Any) -> bytes:
    try:
        with (gzip.open if str(path).lower().endswith(".gz") else open)(path, "rb") as file:
            if file.seekable():  # seeking keeps nothing, so a file past the limit takes no memory
                if file.seek(MAX_BYTES) == MAX_BYTES and file.read(1):
                    raise ValueError(f"{path} holds too many bytes; the limit for a table is {MAX_BYTES:,}")
                file.seek(0)
            return bytes(file.read())
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(f"{path} is not a whole gzip file: {error}") from None


def _stream(text: bytes) -> io.TextIOWrapper:
    return io.TextIOWrapper(io.BytesIO(text), "utf-8", newline="")


def _find_header(top: list[str], schema: Schema) -> tuple[str, int, str] | None:
    """The delimiter, index and text of the line that names most columns, or else of one that looks like headings."""

    def named(delimiter: str, line: str) -> int:
        return len(set(map(schema.column, set(line[:10_000].split(delimiter)))) - {None})

    def words(delimiter: str, line: str) -> float:
        fields = {field.strip('"\r\n ') for field in line[:10_000].split(delimiter)} - {""}
        if len(fields) < 2 or any(read_number(field) is not None for field in fields):
            return 0
        return 1 - 1 / len(fields) if delimiter == " " else len(fields)  # what only spaces split may be a title

    # NumPy writes "# " before a header, so such a line is also tried without it. Of equally good ones, the first wins.
    lines = [*enumerate(top), *((at, line[1:]) for at, line in enumerate(top) if line.startswith("#"))]
    known = re.compile("|".join(schema.stems).encode())
    likely = [(at, line) for at, line in lines if known.search(line.lower().encode().translate(None, _PUNCTUATION))]
    for score, candidates in ((named, likely), (words, lines)):
        scores = {(each, at, line): score(each, line) for each in DELIMITERS for at, line in candidates}
        if any(scores.values()):
            return max(scores, key=scores.__getitem__)
    return None
