"""CSV and TSV."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from charset_normalizer import from_bytes

from gatekeeper.core.errors import InputError, Problem
from gatekeeper.core.request import Reading
from gatekeeper.formats.dialect import Dialect
from gatekeeper.formats.reading import limits
from gatekeeper.formats.reading.grid import HEAD_ROWS, Grid, Row

# Left to choose among all code pages, the library takes German for Central European or Baltic.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_DELIMITERS = "\t;|,"  # a tie goes to the one that is rarer inside cells
_EXCEL_HINT = re.compile(r'"?sep=(.)"?[\r\n]')


def read_delimited(content: bytes, reading: Reading) -> Grid:
    encoding, bom = _encoding(content, reading)
    try:
        text = io.TextIOWrapper(io.BytesIO(content), encoding, newline="")
        start = text.read(limits.ROW_LENGTH).removeprefix("\ufeff")
        if "\0" in start:
            raise InputError(
                "The file holds NUL characters, so it is damaged or not text in this encoding.",
                "Save it as CSV in UTF-8, or set `encoding`.",
            )
        hint = _EXCEL_HINT.match(start)
        delimiter = reading.delimiter or (hint[1] if hint else _delimiter(start))
        dialect = Dialect(
            encoding=encoding,
            bom=bom,
            delimiter=delimiter,
            line_end="\r\n" if "\r\n" in start else "\n",
        )
        text.seek(0)
    except UnicodeError:
        raise _not_text() from None
    note = Problem(
        cause="The file was read as Windows-1252 (Western European).",
        fix="If letters with accents look wrong, set `encoding`.",
    )
    guessed = encoding == "cp1252" and not reading.encoding
    return Grid(_rows(text, delimiter), dialect, (note,) * guessed)


def _encoding(content: bytes, reading: Reading) -> tuple[str, bool]:
    if reading.encoding:
        try:
            "".encode(reading.encoding)
        except (LookupError, ValueError):
            raise InputError(
                f"`encoding: {reading.encoding}` is not known.", "Try utf-8, utf-16 or cp1252."
            ) from None
        return codecs.lookup(reading.encoding).name, content.startswith(codecs.BOM_UTF8)
    # The whole file must decode. The library's score for prose misleads on codes, so it gets
    # the smallest sample and no say.
    found = from_bytes(
        content,
        cp_isolation=_ENCODINGS,
        steps=1,
        chunk_size=1,
        threshold=10,
        preemptive_behaviour=False,
    ).best()
    if found is None:
        raise _not_text()
    return codecs.lookup(found.encoding).name, found.bom


def _not_text() -> InputError:
    return InputError(
        "The file is not text in the expected encoding, nor of another format that can be read.",
        "Save it as CSV in UTF-8, or set `encoding`.",
    )


def _delimiter(start: str) -> str:
    """The one that cuts the most rows into the same number of cells."""

    def evenness(delimiter: str) -> tuple[float, bool]:
        lines = io.StringIO(start[: limits.CELL_LENGTH], newline="")
        rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        widths = Counter(len(row) for row in islice(rows, HEAD_ROWS) if len(row) > 1)
        width, count = widths.most_common(1)[0] if widths else (0, 0)
        # One row less is allowed for, since a header above row names is a cell short.
        return count + min(widths[width - 1], 1), delimiter != ","

    best = max(_DELIMITERS, key=evenness)
    return best if evenness(best)[0] else ","


def _rows(text: io.TextIOWrapper, delimiter: str) -> Iterator[Row]:
    length = 0
    ended = False

    def lines() -> Iterator[str]:
        nonlocal length, ended
        line = text.readline(limits.ROW_LENGTH + 1).removeprefix("\ufeff")
        while line:
            length += len(line)
            if length > limits.ROW_LENGTH:
                raise limits.exceeded(limits.ROW_LENGTH, "characters in a row")
            yield line
            line = text.readline(limits.ROW_LENGTH + 1)
        ended = True

    if delimiter in '"\r\n':
        raise InputError("`delimiter` cannot be a quote or a line break.", "Try , or ;")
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
    except UnicodeError:
        raise _not_text() from None
    except csv.Error:
        raise InputError(
            f"A cell in row {number + 1:,} exceeds the limit of {limits.CELL_LENGTH:,} characters.",
            "Look for a quote that is never closed, or leave that column out of the export.",
        ) from None
