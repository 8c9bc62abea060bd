"""Finding the table in rows of text: below a title, above a footer, between empty rows.

A row that does not hold the column names may be a patient, and is never quoted.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np
import pyarrow as pa

from gatekeeper.core.errors import InputError, Problem
from gatekeeper.core.request import Reading
from gatekeeper.formats.dialect import Dialect
from gatekeeper.formats.reading import limits
from gatekeeper.formats.reading.cells import EXACT, Cells, Sheet, counted, piece
from gatekeeper.formats.reading.labels import DASHES, MISSING, MISSING_WORDS

Row = list[str]

HEAD_ROWS = 200
_BATCH_CELLS = 200_000
_FOOTER_ROWS = 10
_NAMES_SHOWN = 5
_FIGURE = re.compile(r"[-+]?\d[\d.,:/ T-]*")
_TOTAL = re.compile(r"(grand )?totals?|sum|summe|gesamt(summe|ergebnis)?|insgesamt|ergebnis", re.I)


@dataclass(frozen=True)
class Grid:
    rows: Iterator[Row]
    dialect: Dialect
    notes: Sequence[Problem] = ()  # complete once the rows have been read


def find_table(grid: Grid, reading: Reading, declared: Collection[str] = ()) -> Sheet:
    """Cut the table out. With declared columns, the header is the row that names them."""
    rows, in_sheet = grid.rows, grid.dialect.format != "csv"
    head = _take(rows, HEAD_ROWS + (reading.header_row or 0))
    plain = [[cell.strip().removeprefix(EXACT) for cell in row] for row in head]
    if not any(map(any, plain)):
        raise InputError("The file is empty.", "Export the table again.")
    if reading.header_row:
        top = reading.header_row - 1
    else:
        top = _named_row(plain, declared) if declared else _guess_header(plain)
    if top >= len(plain) or not any(plain[top]):
        raise InputError(f"Row {top + 1} is empty or missing.", "Correct `header_row`.")
    names, below = plain[top], [row for row in plain[top + 1 :] if any(row)]
    _require_names(names, top + 1, declared)
    if in_sheet:  # there a row ends at its last filled cell, and no cell can have slipped
        names = names + [""] * (max(map(len, below), default=0) - len(names))
    elif below and all(len(row) == len(names) + 1 for row in below) and _has_row_names(below):
        names = ["", *names]  # R writes no name, not even an empty one, above its row names
    columns, lengths = _collect(chain(head[top + 1 :], rows), len(names))
    if in_sheet:
        lengths = np.maximum(lengths, len(names))

    notes = list(grid.notes)
    if any(map(any, plain[:top])):
        cause = f"Row {top + 1} was taken as the header, and the text above it was left out."
        notes.append(Problem(cause=cause, fix="If that is wrong, set `header_row`."))
    filled = sum((cells.filled for cells in columns), np.zeros(len(lengths), np.int16))
    kept = filled > 0
    for extra, what in (
        (_repeats_header(columns, names), "repeating the header"),
        (_units(columns, kept), "of units or remarks under the header"),
        (_footer(columns, filled, lengths), "of totals or remarks below the table"),
    ):
        if count := int((kept & extra).sum()):
            notes.append(Problem(cause=f"Left out: {counted(count, 'row')} {what}.", fix=""))
        kept &= ~extra
    _require_even(lengths, kept, names, top + 2, reading)
    columns = [cells.rows(kept) for cells in columns[: len(names)]]
    return Sheet(names, columns, grid.dialect, tuple(notes), header_row=top + 1)


def _take(rows: Iterator[Row], count: int) -> list[Row]:
    batch = []
    for row in islice(rows, count):
        if len(row) > limits.COLUMNS:
            raise limits.exceeded(limits.COLUMNS, "columns")
        batch.append(row)
    return batch


def _named_row(head: list[Row], declared: Collection[str]) -> int:
    """Return the place of the first filled row with the most of the declared names."""
    names = set(map(_bare, declared))
    filled = (place for place, row in enumerate(head) if any(row))
    return max(filled, key=lambda place: len(names.intersection(map(_bare, head[place]))))


def _require_names(row: Row, number: int, declared: Collection[str]) -> None:
    """Refuse a header that lacks most of the declared names, however they are spaced."""
    present = set(map(_bare, row))
    absent = [f"`{name}`" for name in declared if _bare(name) not in present]
    if 2 * (len(declared) - len(absent)) < min(len(declared), sum(map(bool, row))):
        raise InputError(
            f"Row {number} lacks {len(absent)} of the request's {len(declared)} column names, such "
            f"as {', '.join(absent[:_NAMES_SHOWN])}. It may be a patient's row, so its cells are "
            "not shown.",
            "Check that this is the right file and has its row of names, and that `header_row` "
            "and `delimiter` fit it.",
        )


def _bare(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold()) or name


def _guess_header(head: list[Row]) -> int:
    widths = {place: width for place, row in enumerate(head) if (width := sum(map(bool, row)))}
    usual = np.percentile(list(widths.values()), 75, method="higher")
    top, *later = (place for place, width in widths.items() if 2 * width > usual)
    # A title may fill several cells. Then a fuller row of nothing but names follows it.
    for place in later[:_FOOTER_ROWS]:
        if widths[place] > widths[top] and not _values_in(head[place], head[place + 1 :]):
            unnamed_first = widths[place] == widths[top] + 1 and widths[top] > 2
            top = top if unnamed_first else place
        elif widths[place] >= usual:
            break
    if _holds_values(head[top], head[top + 1 :]):
        raise InputError(
            f"Row {top + 1} holds values where the column names should be.",
            f"Add a row of names or, if these are the names, set `header_row: {top + 1}`.",
        )
    return top


def _values_in(row: Row, below: list[Row]) -> int:
    """Count the cells that are figures, or come again in their column as no name would."""
    return sum(
        bool(_FIGURE.fullmatch(cell)) or cell in cells for cell, cells in _columns(row, below)
    )


def _holds_values(row: Row, below: list[Row]) -> bool:
    """Whether most cells are values, or more of them look like their column than stand out."""
    if 2 * _values_in(row, below) > sum(map(bool, row)):
        return True
    alike = repeated = unlike = 0
    for cell, cells in _columns(row, below):
        shapes = Counter(map(_shape, cells))
        marked = sum(count for shape, count in shapes.items() if _is_marked(shape))
        if 2 * marked > len(cells):
            if not _is_marked(_shape(cell)) or _shape(cell) not in shapes:
                unlike += 1
            else:  # a name like Q1 may stand over codes like A2
                alike += _shape(cell) != "a9"
        else:
            repeated += cell in cells
    # One word may well be both a column's name and one of its labels.
    return alike + max(repeated - 1, 0) > unlike


def _columns(row: Row, below: list[Row]) -> list[tuple[str, list[str]]]:
    """Each filled cell, with the filled ones under it."""
    others = [other for other in below if other != row]
    return [
        (cell, [text for other in others for text in other[place : place + 1] if text])
        for place, cell in enumerate(row)
        if cell
    ]


def _shape(cell: str) -> str:
    if re.fullmatch(r"\S+@\S+\.\S+", cell):
        return "@"
    if _FIGURE.fullmatch(cell):
        return "9"
    return re.sub(r"\d", "9", re.sub(r"[^\W\d]+", "a", cell))


def _is_marked(shape: str) -> bool:
    """A figure, a code or an e-mail address, as against plain words."""
    return "9" in shape or "@" in shape


def _has_row_names(rows: list[Row]) -> bool:
    """As against a delimiter that ends each row: then the last cell is always empty."""
    return any(row[-1] for row in rows) and max(Counter(r[0] for r in rows).values()) == 1


def _collect(rows: Iterator[Row], width: int) -> tuple[list[Cells], np.ndarray]:
    """The columns, and each row's length, where empty cells beyond `width` do not count."""
    pieces: list[list[pa.DictionaryArray]] = [[] for _ in range(width)]
    lengths, count = [np.zeros(0, int)], 0
    while batch := _take(rows, _BATCH_CELLS // width):
        count += len(batch)
        limits.check_shape(count, width)
        lists = pa.array(batch, pa.list_(pa.string()))
        offsets = lists.offsets.to_numpy()
        sizes = np.diff(offsets)
        for place, column in enumerate(pieces):
            column.append(
                piece(lists.values.take(pa.array(offsets[:-1] + place, mask=sizes <= place)))
            )
        for row in np.flatnonzero(sizes > width):
            if not "".join(batch[row][width:]).strip():
                sizes[row] = width
        lengths.append(sizes)
    return [Cells.join(column) for column in pieces], np.concatenate(lengths)


def _repeats_header(columns: list[Cells], names: Row) -> np.ndarray:
    same = np.ones(len(columns[0].codes), bool)
    for cells, name in zip(columns, names, strict=True):
        same &= cells.among([name])[cells.codes]
    return same


def _units(columns: list[Cells], kept: np.ndarray) -> np.ndarray:
    """The first row, if it holds no figure, but a word in a column of nothing else."""
    units = np.zeros(len(kept), bool)
    if not kept.any():
        return units
    row, words, numeric = kept.argmax(), 0, 0
    for cells in columns:
        own, figures = cells.codes[row], cells.matches(_FIGURE.pattern)
        if figures[own]:
            return units
        others = np.flatnonzero(~figures & ~cells.matches(f"{MISSING}|{DASHES}|{MISSING_WORDS}"))
        words += bool(others.tolist() == [own] and cells.counts[own] == 1 and figures.any())
        numeric += bool(figures.any())
    units[row] = words > 0 and numeric > 1
    return units


def _footer(columns: list[Cells], filled: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The last rows, if they are totals, or lone remarks that stand apart from the table."""
    footer = np.zeros(len(filled), bool)
    for row in np.flatnonzero(filled)[: -_FOOTER_ROWS - 1 : -1]:
        cells = next(cells for cells in columns if cells.texts[cells.codes[row]].as_py())
        text, once = cells.texts[cells.codes[row]].as_py(), cells.counts[cells.codes[row]] == 1
        remark = filled[row] == 1 < len(columns) and (
            " " in text or (not _FIGURE.fullmatch(text) and lengths[row] == 1)
        )
        if not (once and (remark or _TOTAL.fullmatch(text.rstrip(":")))):
            break
        footer[row] = True
    return footer


def _require_even(
    lengths: np.ndarray, kept: np.ndarray, names: Row, first: int, reading: Reading
) -> None:
    named = max(place for place, name in enumerate(names, 1) if name)
    long, short = kept & (lengths > len(names)), kept & (lengths < named)
    if long.any():
        raise InputError(
            f"More cells than the header has: {counted(long.sum(), 'row')}, first row "
            f"{first + long.argmax():,}.",
            "Put quotes around cells that hold the delimiter, or set `delimiter` or `header_row`.",
        )
    if short.any() and reading.unreadable == "refuse":
        raise InputError(
            f"Fewer cells than the header has: {counted(short.sum(), 'row')}, first row "
            f"{first + short.argmax():,}.",
            "Check that the file is complete. To read the absent cells as missing values, set "
            "`unreadable: gap`.",
        )
