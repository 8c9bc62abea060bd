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
from gatekeeper.core.forms import PERIODS, Form, form_column, number_columns, part_names
from gatekeeper.core.kinds import Calendar, Clock, Code, Quantity
from gatekeeper.core.request import Output
from gatekeeper.core.schema import Column, Schema
from gatekeeper.formats.dialect import Dialect
from gatekeeper.formats.frames import part_of
from gatekeeper.formats.kinds import calendar, clock, quantity
from gatekeeper.formats.reading.mixed import as_one_number

EXCEL_ROWS = 1_048_575  # below the header

# A spreadsheet may cut a line at any of these delimiters, whichever one the file was written with.
_FORMULA = re.compile(r"(?:^|(?<=[,;|\t\n\r]))(?=[\s\"]*[-+=@＝＋－＠])")
_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,14}")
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
    dialect = csv_dialect(output, dialect) if output.format == "csv" else Dialect()
    frame, schema = joined(frame, schema, dialect)
    if output.format == "csv":
        _write_csv(frame, schema, dialect, path)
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
    try:
        with path.open("w", encoding=dialect.codec, newline="") as file:
            writer = csv.writer(file, delimiter=dialect.delimiter, lineterminator=dialect.line_end)
            writer.writerow(map(inert, schema.names))
            writer.writerows(zip(*columns, strict=True))
    except UnicodeEncodeError:
        path.unlink()
        raise InputError(
            f"The release has letters that {dialect.encoding} lacks.",
            "Set `output.dialect: standard`.",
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


def joined(frame: pd.DataFrame, schema: Schema, dialect: Dialect) -> tuple[pd.DataFrame, Schema]:
    """Put each mixed column's parts together: as numbers if all cells are, or else as text."""
    columns = {column.name: column for column in schema.columns}
    for column in (column for column in schema.mixed if column.name in frame):
        name, names = column.name, part_names(column.name, column.forms)
        whole = as_one_number(name, column.forms, {part: frame[part].to_numpy() for part in names})
        columns[name] = column.model_copy(update={"forms": ()})
        if whole is None or column.written_type == "text":
            whole = _mixed_cells(frame, column, schema, dialect)
            columns[name] = Column(name=name, type="category", kind=Code())
        frame = part_of(frame, (other for other in frame if other == name or other not in names))
        frame[name] = whole
    return frame, schema.model_copy(
        update={"columns": tuple(map(columns.get, schema.written_names))}
    )


def _mixed_cells(
    frame: pd.DataFrame, column: Column, schema: Schema, dialect: Dialect
) -> np.ndarray:
    labels = frame[form_column(column.name)].to_numpy()
    cells = labels.astype(object)
    for form, parts in number_columns(column.name, column.forms).items():
        rows = labels == form.label
        cells[rows] = _in_form(form, frame.loc[rows, list(parts)], schema, dialect)
        cells[rows & frame[list(parts)].isna().any(axis=1)] = None
    for form in column.forms if column.is_temporal else ():
        if date := re.fullmatch(r"(?P<Y>\d{4})-(?P<m>\d\d)-(?P<d>\d\d)", form.pattern):
            spelled = re.sub("%([Ymd])", r"\\g<\1>", dialect.date_format)
            cells[labels == form.pattern] = date.expand(spelled)
    return cells


def _in_form(form: Form, parts: pd.DataFrame, schema: Schema, dialect: Dialect) -> np.ndarray:
    if period := PERIODS.get(form.pattern):
        format = "%Y" if period == "year" else re.sub(r"%d\W|\W%d$", "", dialect.date_format)
        return parts.iloc[:, 0].dt.strftime(format).to_numpy()
    first, *literals = form.pattern.split("#")
    texts = np.full(len(parts), first, object)
    for name, literal in zip(parts, literals, strict=True):
        texts = texts + _spelled(parts[name], schema.column(name), dialect) + literal
    return texts


def natural(values: pd.Series, column: Column) -> pa.Array:
    """Integers, and labels that all spell one, become integers. A code like 007 stays text."""
    if column.is_categorical:
        labels = pa.array(values, type=pa.string(), from_pandas=True)
        distinct = labels.unique().drop_null().to_pylist()
        coded = distinct and all(_PLAIN_INTEGER.fullmatch(label) for label in distinct)
        return labels.cast(pa.int64()) if coded else labels
    if column.is_temporal:
        return pa.array(values, type=pa.timestamp("ns"), from_pandas=True)
    numbers = pa.array(values, type=pa.float64(), from_pandas=True)
    known = values.dropna().to_numpy(dtype=float)
    whole = np.all((known == np.rint(known)) & (np.abs(known) < 2**53))
    return numbers.cast(pa.int64()) if column.type == "integer" and whole else numbers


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
