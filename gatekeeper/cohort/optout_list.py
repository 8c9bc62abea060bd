"""Reading the list of patients who must be left out, line by line.

No line but the header is ever set aside as a title or footer: a heading matches no patient, whereas
an id that was taken for one would be missed.
"""

from dataclasses import dataclass

from gatekeeper.core.errors import InputError
from gatekeeper.core.request import OptOut, Source
from gatekeeper.formats.reading.cells import EXACT, Sheet, trimmed
from gatekeeper.formats.reading.grid import Row
from gatekeeper.formats.reading.sources import open_source


@dataclass(frozen=True)
class Line:
    number: int  # from 1, as an editor or a spreadsheet shows it
    text: str
    stored_as_number: bool = False  # or as a date, in a workbook


def read_lines(opt_out: OptOut, patient_id: str | None) -> list[Line]:
    """Of a table, the cell under the ids' name. Of a line that does not fit one, all of it."""
    opened = open_source(Source(path=opt_out.path, sheet=opt_out.sheet, encoding=opt_out.encoding))
    written = _rows_of(opened) if isinstance(opened, Sheet) else opened.rows
    rows = {
        n: [trimmed(c) for c in row] for n, row in enumerate(written, 1) if trimmed("".join(row))
    }
    name = (opt_out.column or patient_id or "").casefold()
    headers = {n: row for n, row in rows.items() if name in map(str.casefold, row)}
    if not headers and opt_out.column:
        raise InputError(f"It has no column `{opt_out.column}`.", "Correct `opt_out.column`.")
    several = [number for number, row in rows.items() if sum(map(bool, row)) > 1]
    if not headers and len(several) > 1:
        raise InputError(
            f"It has several columns, first in line {several[0]}, and none is named "
            f"`{patient_id}`.",
            "Name the one with the ids in `opt_out.column`, or write one id a line.",
        )
    in_text = opened.dialect.format == "csv"
    in_workbook = opened.dialect.format in ("xlsx", "xls")
    # Lists that were joined may each bring a header. Sorting may have moved one below its rows.
    header, lines = next(iter(headers.values()), []), []
    for number, row in rows.items():
        if number in headers:
            header = row
            continue
        cells = [cell for cell in _id_cells(row, header, name, in_text) if cell]
        text = (opened.dialect.delimiter if in_text else ";").join(cells)
        stored = in_workbook and len(cells) == 1 and text.startswith(EXACT)
        lines.append(Line(number, text.replace(EXACT, ""), stored))
    return lines


def _id_cells(row: Row, header: Row, name: str, in_text: bool) -> Row:
    if not header:
        return row
    place = [cell.casefold() for cell in header].index(name)
    # In a text file, a delimiter inside an id shifts the cells, as `1,015` does.
    shifted = in_text and any(row[len(header) :])
    return row if shifted or not any(row[place : place + 1]) else [row[place]]


def _rows_of(sheet: Sheet) -> list[Row]:
    columns = (cells.texts.take(cells.codes).to_pylist() for cells in sheet.columns)
    return [sheet.names, *map(list, zip(*columns, strict=True))]
