"""The released file. The same rows always give the same bytes, and no cell is a formula."""

import csv
import re
from datetime import date, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from gatekeeper.core.errors import InputError
from gatekeeper.core.kinds import Calendar, Clock, Quantity
from gatekeeper.core.request import Output
from gatekeeper.core.schema import Column, Schema
from gatekeeper.formats.dialect import Dialect
from gatekeeper.formats.kinds import calendar, clock, quantity
from gatekeeper.formats.store import natural

EXCEL_ROWS = 1_048_575  # below the header

# A spreadsheet may cut a line at any of these delimiters, whichever one the file was written with.
_FORMULA = re.compile(r"(?:^|(?<=[,;|\t\n\r]))(?=[\s\"]*[-+=@＝＋－＠])")
_HARMLESS = re.compile(r"[-+/ ]+|[-+]?[\d.,]+([eE][-+]?\d+)?%?|[=@]")


def write_release(
    frame: pd.DataFrame,
    schema: Schema,
    output: Output,
    dialect: Dialect,
    folder: Path,
    stem: str = "synthetic",
) -> Path:
    require_room(output, len(frame))
    path = folder / f"{stem}.{output.format}"
    if output.format == "csv":
        _write_csv(frame, schema, csv_dialect(output, dialect), path)
    elif output.format == "xlsx":
        _write_excel(frame, schema, path)
    else:
        pq.write_table(pa.table({c.name: _typed(frame[c.name], c) for c in schema.columns}), path)
    return path


def csv_dialect(output: Output, source: Dialect) -> Dialect:
    """The dialect that a released CSV has."""
    return source if output.dialect == "source" else Dialect(dates_as_numbers=False)


def date_format(column: Column, dialect: Dialect) -> str | None:
    """Of a date column in a CSV of this dialect. None for a spreadsheet's serial numbers."""
    kind, timed = column.kind, column.type == "datetime"
    if isinstance(kind, Calendar) and kind.written and dialect.dates_as_numbers:
        return "%Y%m%d" + "%H%M%S" * timed if kind.written == "digits" else None
    return dialect.date_format + " %H:%M:%S" * timed


def require_room(output: Output, rows: int) -> None:
    if output.format == "xlsx" and rows > EXCEL_ROWS:
        raise InputError(
            f"An Excel sheet holds at most {EXCEL_ROWS:,} rows.",
            "Set `output.format: csv`, or ask for fewer in `output.rows`.",
        )


def inert(text: str) -> str:
    """With an apostrophe before whatever a spreadsheet would take for a formula."""
    return text if _HARMLESS.fullmatch(text) else _FORMULA.sub("'", text)


def _write_csv(frame: pd.DataFrame, schema: Schema, dialect: Dialect, path: Path) -> None:
    columns = [_spelled(frame[column.name], column, dialect) for column in schema.columns]
    encoding = "utf-8-sig" if dialect.bom and dialect.encoding == "utf-8" else dialect.encoding
    try:
        with path.open("w", encoding=encoding, newline="") as file:
            writer = csv.writer(file, delimiter=dialect.delimiter, lineterminator=dialect.line_end)
            writer.writerow(map(inert, schema.names))
            writer.writerows(zip(*columns, strict=True))
    except UnicodeEncodeError:
        path.unlink()
        raise InputError(
            f"The release has letters that {encoding} lacks.", "Set `output.dialect: standard`."
        ) from None


def _spelled(values: pd.Series, column: Column, dialect: Dialect) -> np.ndarray:
    codes, distinct = pd.factorize(values)
    if column.is_categorical:
        texts = [inert(label) for label in distinct]
    elif column.is_temporal and (format := date_format(column, dialect)):
        texts = list(distinct.strftime(format))
    elif isinstance(column.kind, Clock):
        texts = [clock.spell(minutes, column.kind.format) for minutes in distinct]
    else:
        numbers = calendar.serials(distinct) if column.is_temporal else distinct.to_numpy()
        texts = [_digits(number).replace(".", dialect.decimal) for number in numbers]
        if isinstance(column.kind, Quantity):
            texts = quantity.spell(numbers, texts, column.kind, dialect.decimal)
    return np.array([*texts, ""], dtype=object)[codes]


def _digits(number: float) -> str:
    """Fifteen digits spell every decimal that was read, and none of binary arithmetic's noise."""
    text = f"{number + 0.0:.15g}"
    return np.format_float_positional(float(text), trim="-") if "e" in text else text


def _typed(values: pd.Series, column: Column) -> pa.Array:
    if column.written_type == "text":
        texts = values if column.is_categorical else _spelled(values, column, Dialect())
        return pa.array(texts, pa.string(), mask=values.isna().to_numpy())
    array = natural(values, column)
    return array.cast(pa.date32()) if column.type == "date" else array


def _write_excel(frame: pd.DataFrame, schema: Schema, path: Path) -> None:
    from openpyxl.utils.datetime import to_excel
    from xlsxwriter import Workbook

    # In memory, since the library would otherwise keep rows in the system's temporary folder.
    with path.open("wb") as file, Workbook(file, {"in_memory": True}) as book:
        book.set_properties({"created": datetime(2000, 1, 1)})
        sheet = book.add_worksheet("synthetic")
        sheet.freeze_panes(1, 0)
        for place, column in enumerate(schema.columns):
            array, style = _typed(frame[column.name], column), None
            if column.is_temporal:
                hours = " hh:mm:ss" if column.type == "datetime" else ""
                style = book.add_format({"num_format": f"yyyy-mm-dd{hours}"})
                sheet.set_column(place, place, 12 + len(hours))
            sheet.write_string(0, place, column.name)
            for row, value in enumerate(array.to_pylist(), 1):
                if isinstance(value, date):
                    # Excel has no date before 1900, and XlsxWriter takes its first for a time.
                    value = to_excel(value) if value.year >= 1900 else value.isoformat()
                if value is not None:
                    write = sheet.write_string if isinstance(value, str) else sheet.write_number
                    write(row, place, value, style)
