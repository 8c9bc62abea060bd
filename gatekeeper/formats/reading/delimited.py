"""CSV and TSV."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from gatekeeper.core.errors import InputError
from gatekeeper.core.request import Reading
from gatekeeper.formats.dialect import Dialect
from gatekeeper.formats.reading import limits
from gatekeeper.formats.reading.grid import HEAD_ROWS, Grid, Row

_DELIMITERS = "\t;|,"  # a tie goes to the one that is rarer inside cells
_LINE = re.compile(r"[^\r\n]*+(?:\r\n?|\n)|[^\r\n]+")
_EXCEL_HINT = re.compile(r'"?sep=(.)"?[\r\n]')


def read_delimited(content: bytes, reading: Reading) -> Grid:
    try:
        encoding = codecs.lookup(reading.encoding or "utf-8").name
        text = content.decode(encoding)
    except LookupError:
        raise InputError(
            f"`encoding: {reading.encoding}` is not known.", "Try utf-8, utf-16 or cp1252."
        ) from None
    except ValueError:
        raise InputError(
            f"The file is not {reading.encoding or 'UTF-8'} text, nor of another format that can "
            "be read.",
            "Save it as CSV in UTF-8, or set `encoding`: Excel on Western Windows saves CSV as "
            "cp1252, and Unicode text as utf-16.",
        ) from None
    if (place := text.find("\0")) >= 0:
        line = text.count("\n", 0, place) + 1
        raise InputError(
            f"Line {line:,} holds a NUL character, which no table has: the file is damaged.",
            "Export the table again."
            + " If it is UTF-16, set `encoding: utf-16-le`." * (place < 4),
        )
    start = text[: limits.CELL_LENGTH].removeprefix("\ufeff")
    hint = _EXCEL_HINT.match(start)
    dialect = Dialect(
        encoding=encoding,
        bom=text.startswith("\ufeff"),
        delimiter=reading.delimiter or (hint[1] if hint else _guess_delimiter(start)),
        line_end="\r\n" if "\r\n" in start else "\n",
    )
    if dialect.delimiter in '"\r\n':
        raise InputError("`delimiter` cannot be a quote or a line break.", "Try , or ;")
    return Grid(_rows(text, dialect.delimiter), dialect)


def _guess_delimiter(start: str) -> str:
    """Return the delimiter that cuts the most rows into the same number of cells."""

    def evenness(delimiter: str) -> tuple[float, bool]:
        lines = io.StringIO(start, newline="")
        rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        widths = Counter(len(row) for row in islice(rows, HEAD_ROWS) if len(row) > 1)
        width, count = widths.most_common(1)[0] if widths else (0, 0)
        # One row less is allowed for, since a header above row names is a cell short.
        return count + min(widths[width - 1], 1), delimiter != ","

    best = max(_DELIMITERS, key=evenness)
    return best if evenness(best)[0] else ","


def _rows(text: str, delimiter: str) -> Iterator[Row]:
    length = 0
    ended = False

    def lines() -> Iterator[str]:
        nonlocal length, ended
        for line in _LINE.finditer(text, text.startswith("\ufeff")):
            length += len(line[0])
            if length > limits.ROW_LENGTH:
                raise limits.exceeded(limits.ROW_LENGTH, "characters in a row")
            yield line[0]
        ended = True

    number = 0
    try:
        for number, row in enumerate(
            csv.reader(lines(), delimiter=delimiter, skipinitialspace=True), 1
        ):
            if ended:
                raise InputError(
                    f"A quote opens in row {number:,} and never closes.", "Export the table again."
                )
            length = 0
            yield row
    except csv.Error:
        raise InputError(
            f"A cell in row {number + 1:,} exceeds the limit of {limits.CELL_LENGTH:,} characters.",
            "Look for a quote that is never closed, or leave that column out of the export.",
        ) from None
