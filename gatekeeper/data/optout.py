"""The list of patients who must be left out.

No row of it is ever set aside as a title, header or footer: a heading matches no patient, whereas
an id that was taken for one would be missed.
"""

from gatekeeper.core.errors import InputError, Problem
from gatekeeper.core.request import Request, Source
from gatekeeper.data.reading.cells import EXACT, trimmed
from gatekeeper.data.reading.grid import Grid, Row
from gatekeeper.data.reading.labels import is_rounded_id, patient_key
from gatekeeper.data.reading.sources import open_source


def opt_out_keys(request: Request) -> frozenset[str] | None:
    if request.opt_out is None:
        return None
    try:
        rows = _rows(Source(path=request.opt_out.path, sheet=request.opt_out.sheet))
        ids = _ids(rows, request.opt_out.column, request.patient_id)
    except InputError as error:
        InputError.raise_if_any(
            Problem(cause=f"The opt-out list: {found.cause}", fix=found.fix)
            for found in error.problems
        )
    return frozenset(map(patient_key, ids))


def _rows(source: Source) -> list[Row]:
    opened = open_source(source)
    if isinstance(opened, Grid):
        rows = list(opened.rows)
    else:
        columns = (cells.texts.take(cells.codes).to_pylist() for cells in opened.columns)
        rows = [opened.names, *map(list, zip(*columns, strict=True))]
    return [[trimmed(cell).removeprefix(EXACT) for cell in row] for row in rows]


def _ids(rows: list[Row], column: str | None, patient_id: str | None) -> list[str]:
    name = column or patient_id
    top = next((place for place, row in enumerate(rows) if name in row), None)
    if top is not None:
        place = rows[top].index(name or "")
        ids = [cell for row in rows[top + 1 :] for cell in row[place : place + 1] if cell]
    elif column:
        raise InputError(f"It has no column `{column}`.", "Correct `opt_out.column`.")
    elif sum(sum(map(bool, row)) > 1 for row in rows) > 1:
        raise InputError(
            "It has several columns.", "Name the one with the ids in `opt_out.column`."
        )
    else:
        ids = [cell for row in rows for cell in row if cell]
    if any(map(is_rounded_id, ids)):
        raise InputError(
            "A spreadsheet has rounded ids to the form 1.23E+11.", "Export them again, as text."
        )
    return ids
