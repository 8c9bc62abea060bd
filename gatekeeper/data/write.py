"""The released file. The same rows always give the same bytes, and no cell is a formula."""

import csv
import re
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from gatekeeper.core.errors import InputError
from gatekeeper.core.request import Output
from gatekeeper.core.schema import Column, Schema
from gatekeeper.data.dialect import Dialect
from gatekeeper.data.store import natural

EXCEL_ROWS = 1_048_575  # below the header

# A spreadsheet may cut a line at any of these delimiters, whichever one the file was written with.
_FORMULA = re.compile(r"(?:^|(?<=[;\t\n\r]))(?=[\s\"]*[-+=@＝＋－＠])")
_HARMLESS = re.compile(r"[-+/ ]+|[-+]?[\d.,]+([eE][-+]?\d+)?%?|[=@]")


def write_release(
    frame: pd.DataFrame, schema: Schema, output: Output, dialect: Dialect, folder: Path
) -> Path:
    path = folder / f"synthetic.{output.format}"
    if output.format == "csv":
        _write_csv(frame, schema, dialect if output.dialect == "source" else Dialect(), path)
    elif output.format == "xlsx":
        _write_excel(frame, schema, path)
    else:
        pq.write_table(pa.table({c.name: _typed(frame[c.name], c) for c in schema.columns}), path)
    return path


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
    elif column.is_temporal:
        clock = " %H:%M:%S" if column.type == "datetime" else ""
        texts = list(distinct.strftime(dialect.date_format + clock))
    else:
        texts = [_digits(number).replace(".", dialect.decimal) for number in distinct]
    return np.array([*texts, ""], dtype=object)[codes]


def _digits(number: float) -> str:
    """Fifteen digits spell every decimal that was read, and none of binary arithmetic's noise."""
    text = f"{number + 0.0:.15g}"
    return np.format_float_positional(float(text), trim="-") if "e" in text else text


def _typed(values: pd.Series, column: Column) -> pa.Array:
    array = natural(values, column)
    return array.cast(pa.date32()) if column.type == "date" else array


def _write_excel(frame: pd.DataFrame, schema: Schema, path: Path) -> None:
    from xlsxwriter import Workbook

    if len(frame) > EXCEL_ROWS:
        raise InputError(
            f"An Excel sheet holds at most {EXCEL_ROWS:,} rows.", "Set `output.format: csv`."
        )
    # In memory, since the library would otherwise keep rows in the system's temporary folder.
    with path.open("wb") as file, Workbook(file, {"in_memory": True}) as book:
        book.set_properties({"created": datetime(2000, 1, 1)})
        sheet = book.add_worksheet("synthetic")
        sheet.freeze_panes(1, 0)
        for place, column in enumerate(schema.columns):
            array, style = _typed(frame[column.name], column), None
            write: Callable[..., Any] = sheet.write_number
            if column.is_temporal:
                clock = " hh:mm:ss" if column.type == "datetime" else ""
                write, style = (
                    sheet.write_datetime,
                    book.add_format({"num_format": f"yyyy-mm-dd{clock}"}),
                )
                sheet.set_column(place, place, 12 + len(clock))
            elif array.type == pa.string():
                write = sheet.write_string
            sheet.write_string(0, place, column.name)
            for row, value in enumerate(array.to_pylist(), 1):
                if value is not None:
                    write(row, place, value, style)
