"""Excel workbooks, in the present format and in that of 1997."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import IO, Any

from gatekeeper.core.errors import InputError, Problem
from gatekeeper.formats.dialect import Dialect
from gatekeeper.formats.reading import limits
from gatekeeper.formats.reading.cells import counted
from gatekeeper.formats.reading.grid import HEAD_ROWS, Grid, Row
from gatekeeper.formats.reading.typed import spelled

_ZERO_PADDED = re.compile(r"00+")
_ERROR = "#VALUE!"
# A row that ends in `/>` has no cells.
_HIDDEN = re.compile(rb"""<(?:\w+:)?(row|col)\s(?=[^>]*\bhidden=["'](?:1|true))([^>]*)>""")
_SPAN = re.compile(rb"""\b(?:min|max)=["'](\d+)""")


def read_xlsx(content: bytes, sheet: str | None) -> Grid:
    from openpyxl.reader.excel import ExcelReader

    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        # No member is ever unpacked beyond the size that it states.
        limits.check_size(sum(member.file_size for member in archive.infolist()), len(content))
    with warnings.catch_warnings(action="ignore"):
        reader = ExcelReader(io.BytesIO(content), read_only=True, data_only=True)
        reader.read()

    def rows(page: Any) -> Iterator[Row]:
        page.reset_dimensions()  # many programs state them wrongly
        for cells in page.iter_rows():
            yield _trimmed(
                ["" if c.value is None else _as_shown(c.value, c.number_format) for c in cells]
            )

    pages = {page.title: page for page in reader.wb.worksheets}
    used = [
        n for n, page in pages.items() if page.sheet_state == "visible" and _is_used(rows(page))
    ]
    chosen = _choose(pages, used, sheet)
    paths = {entry.name: link.target for entry, link in reader.parser.find_sheets()}
    with reader.archive.open(paths[chosen.title]) as xml:
        hidden_rows, hidden_columns = _hidden_in(xml)
    width = max(map(len, islice(rows(chosen), HEAD_ROWS)), default=0) if hidden_columns else 0
    notes = _hidden_notes(hidden_rows, [place for place in hidden_columns if place < width])
    return Grid(rows(chosen), Dialect(format="xlsx"), notes)


def read_xls(content: bytes, sheet: str | None) -> Grid:
    import xlrd

    book = xlrd.open_workbook(
        file_contents=content, formatting_info=True, ragged_rows=True, logfile=io.StringIO()
    )

    def text(cell: Any) -> str:
        if cell.ctype == xlrd.XL_CELL_DATE:
            moment = xlrd.xldate_as_datetime(cell.value, book.datemode)
            return spelled(moment if cell.value >= 1 else moment.time())
        if cell.ctype == xlrd.XL_CELL_BOOLEAN:
            return spelled(bool(cell.value))
        if cell.ctype == xlrd.XL_CELL_NUMBER:
            shown = book.format_map[book.xf_list[cell.xf_index].format_key].format_str
            return _as_shown(cell.value, shown or "")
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


def _hidden_in(xml: IO[bytes]) -> tuple[int, list[int]]:
    """The number of hidden rows, and the places of hidden columns.

    openpyxl tells them only of a workbook that it holds in memory whole.
    """
    rows, columns, rest = 0, set[int](), b""
    while block := xml.read(2**20):
        tags, end, rest = (rest + block).rpartition(b">")
        for tag, attributes in _HIDDEN.findall(tags + end):
            if tag == b"row":
                rows += not attributes.endswith(b"/")
            elif span := [int(number) for number in _SPAN.findall(attributes)]:
                columns.update(range(min(span) - 1, min(max(span), limits.COLUMNS)))
    return rows, sorted(columns)


def _hidden_notes(rows: int, columns: Sequence[int]) -> tuple[Problem, ...]:
    from openpyxl.utils import get_column_letter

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


def _as_shown(value: object, number_format: str) -> str:
    """A postcode is often stored as a number, with a format that shows its leading zeros."""
    if isinstance(value, int | float) and value % 1 == 0 and _ZERO_PADDED.fullmatch(number_format):
        return f"{value:0{len(number_format)}.0f}"
    return spelled(value)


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
