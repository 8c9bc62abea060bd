"""Excel workbooks, in the present format and in that of 1997."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from gatekeeper.core.errors import InputError
from gatekeeper.data.dialect import Dialect
from gatekeeper.data.reading import limits
from gatekeeper.data.reading.grid import HEAD_ROWS, Grid, Row
from gatekeeper.data.reading.typed import spelled

_ZERO_PADDED = re.compile(r"00+")
_ERROR = "#VALUE!"


def read_xlsx(content: bytes, sheet: str | None) -> Grid:
    import openpyxl

    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        # No member is ever unpacked beyond the size that it states.
        limits.check_size(sum(member.file_size for member in archive.infolist()), len(content))
    with warnings.catch_warnings(action="ignore"):
        book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)

    def rows(page: Any) -> Iterator[Row]:
        page.reset_dimensions()  # many programs state them wrongly
        for cells in page.iter_rows():
            yield _trimmed(
                ["" if c.value is None else _as_shown(c.value, c.number_format) for c in cells]
            )

    pages = {page.title: page for page in book.worksheets}
    used = [
        n for n, page in pages.items() if page.sheet_state == "visible" and _is_used(rows(page))
    ]
    return Grid(rows(_choose(pages, used, sheet)), Dialect(format="xlsx"))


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
    return Grid(rows(_choose(pages, used, sheet)), Dialect(format="xls"))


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
