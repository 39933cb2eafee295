"""Writes columns as a CSV file, each number with all its digits."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

BATCH_LINES = 16_384


def csv_parts(
    header: Sequence[str], columns: Sequence[Sequence[Any] | np.ndarray], ending: str = "\n"
) -> Iterator[str]:
    """The text, some lines at a time. NaN is written as `nan`, and None as an empty field."""

    def text_of(lines: Iterable[Sequence[Any]]) -> str:
        csv.writer(text := io.StringIO(), lineterminator=ending).writerows(lines)
        return text.getvalue()

    yield text_of([header])
    for first in range(0, len(columns[0]), BATCH_LINES):
        batch = (column[first : first + BATCH_LINES] for column in columns)
        yield text_of(zip(*(each.tolist() if isinstance(each, np.ndarray) else each for each in batch), strict=True))
