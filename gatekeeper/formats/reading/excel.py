"""Excel workbooks, in the present format and in that of 1997."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from functools import cache
from itertools import islice, repeat
from typing import Any

from openpyxl import load_workbook
from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.styles import numbers
from openpyxl.utils import get_column_letter
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH, from_excel
from openpyxl.worksheet._reader import WorkSheetParser

from gatekeeper.core.errors import InputError, Problem
from gatekeeper.formats.dialect import Dialect
from gatekeeper.formats.reading import limits
from gatekeeper.formats.reading.cells import counted
from gatekeeper.formats.reading.grid import HEAD_ROWS, Grid, Row
from gatekeeper.formats.reading.typed import spelled

_ZERO_PADDED = re.compile(r"00+")
_ERROR = "#VALUE!"
_LONGEST_CLOCK = 366  # days that a format like h:mm may hide; more of them are a date


def read_xlsx(content: bytes, sheet: str | None) -> Grid:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        # No member is ever unpacked beyond the size that it states.
        limits.check_size(sum(member.file_size for member in archive.infolist()), len(content))
    with warnings.catch_warnings(action="ignore"):
        book = load_workbook(io.BytesIO(content), read_only=True, data_only=True)
    pages = {page.title: page for page in book.worksheets}
    visible = (name for name, page in pages.items() if page.sheet_state == "visible")
    used = [name for name in visible if _is_used(_xlsx_rows(pages[name], []))]
    notes: list[Problem] = []
    return Grid(_xlsx_rows(_choose(pages, used, sheet), notes), Dialect(format="xlsx"), notes)


def _xlsx_rows(page: Any, notes: list[Problem]) -> Iterator[Row]:
    """Yield the rows up to the last filled one, and then add the notes on what is hidden.

    It uses openpyxl's parser directly. `iter_rows` pads a row up to its last styled cell, which
    may lie in column XFD, and does not tell what is hidden.
    """
    shown = cache(lambda style: ReadOnlyCell(page, 1, 1, None, style_id=style).number_format)
    last = width = hidden_rows = 0
    with page._get_source() as xml:
        parser = WorkSheetParser(xml, page._shared_strings, data_only=True)
        for number, cells in parser.parse():
            hidden = _is_hidden(parser.row_dimensions.pop(str(number), {}))
            texts = {
                cell["column"]: _as_shown(cell["value"], shown(cell["style_id"]), page.parent.epoch)
                for cell in cells
                if cell["value"] not in (None, "")
            }
            if texts:
                yield from repeat([], number - last - 1)
                yield [texts.get(place, "") for place in range(1, max(texts) + 1)]
                last, width, hidden_rows = number, max(width, *texts), hidden_rows + hidden
    spans = filter(_is_hidden, parser.column_dimensions.values())
    columns = [p for s in spans for p in range(int(s["min"]) - 1, min(int(s["max"]), width))]
    notes += _hidden_notes(hidden_rows, columns)


def _is_hidden(attributes: Mapping[str, str]) -> bool:
    return attributes.get("hidden") in ("1", "true")


def read_xls(content: bytes, sheet: str | None) -> Grid:
    import xlrd

    book = xlrd.open_workbook(
        file_contents=content, formatting_info=True, ragged_rows=True, logfile=io.StringIO()
    )

    def text(cell: Any) -> str:
        if cell.ctype in (xlrd.XL_CELL_NUMBER, xlrd.XL_CELL_DATE):
            shown = book.format_map[book.xf_list[cell.xf_index].format_key].format_str
            local = "yyyy-mm-dd" if cell.ctype == xlrd.XL_CELL_DATE else ""  # built in, unspelled
            epoch = MAC_EPOCH if book.datemode else WINDOWS_EPOCH
            return _as_shown(cell.value, shown or local, epoch)
        if cell.ctype == xlrd.XL_CELL_BOOLEAN:
            return spelled(bool(cell.value))
        return _ERROR if cell.ctype == xlrd.XL_CELL_ERROR else cell.value

    def rows(page: Any) -> Iterator[Row]:
        return (_trimmed([text(cell) for cell in cells]) for cells in page.get_rows())

    pages = {page.name: page for page in book.sheets()}
    used = [name for name, page in pages.items() if not page.visibility and _is_used(rows(page))]
    chosen = _choose(pages, used, sheet)
    notes = _hidden_notes(
        sum(row.hidden for place, row in chosen.rowinfo_map.items() if place < chosen.nrows),
        [place for place, c in chosen.colinfo_map.items() if c.hidden and place < chosen.ncols],
    )
    return Grid(rows(chosen), Dialect(format="xls"), notes)


def _hidden_notes(rows: int, columns: Sequence[int]) -> tuple[Problem, ...]:
    letters = ", ".join(get_column_letter(place + 1) for place in sorted(columns))
    of_rows = Problem(
        cause=f"The sheet has {counted(rows, 'hidden row')}, as a filter leaves them. Hidden rows "
        "are read like all others.",
        fix="If those patients must not be used, copy the visible rows to a new workbook.",
    )
    of_columns = Problem(
        cause=f"The sheet has {counted(len(columns), 'hidden column')} ({letters}). Hidden columns "
        "are read like all others.",
        fix="Give each that must not be released the role `drop`.",
    )
    return (of_rows,) * bool(rows) + (of_columns,) * bool(columns)


def _as_shown(value: object, number_format: str, epoch: datetime) -> str:
    """Spell a cell as what its format makes of it: a date, a duration or a padded code."""
    if isinstance(value, bool) or not isinstance(value, int | float):
        return spelled(value)
    if days := _days_as_duration(number_format):
        try:
            return spelled(from_excel(value, epoch, timedelta=abs(value) < days))
        except (OverflowError, ValueError):
            return _ERROR
    if value % 1 == 0 and _ZERO_PADDED.fullmatch(number_format):
        return f"{value:0{len(number_format)}.0f}"
    return spelled(value)


@cache
def _days_as_duration(number_format: str) -> float:
    """Return below how many days a number in this format is a duration. Zero for plain numbers."""
    if numbers.is_timedelta_format(number_format):
        return float("inf")
    if not numbers.is_date_format(number_format):
        return 0
    parts = set(numbers.STRIP_RE.sub("", number_format).lower())
    return _LONGEST_CLOCK if parts & set("hs") and "y" not in parts else 1


def _trimmed(row: Row) -> Row:
    while row and not row[-1]:
        row.pop()
    return row


def _is_used(rows: Iterator[Row]) -> bool:
    return any(islice(rows, HEAD_ROWS))


def _choose(pages: Mapping[str, Any], used: list[str], wanted: str | None) -> Any:
    if wanted is not None and wanted in pages:
        return pages[wanted]
    if wanted is None and len(used) == 1:
        return pages[used[0]]
    if wanted is None and not used:
        raise InputError("The workbook is empty.", "Export the table again.")
    raise InputError(
        f"The workbook has no sheet `{wanted}`."
        if wanted
        else f"The workbook has {len(used)} sheets with data.",
        f"Set `sheet` to one of: {', '.join(used)}.",
    )
