"""Writes down what a release's files hold.

Each file is read back as its recipient will read it. So every code and range in the codebook is
one that the file shows, spelt as the file spells it.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from pathlib import Path
from typing import Any, Protocol

import pandas as pd
import pyarrow.parquet as pq

from gatekeeper.core import codebook as book
from gatekeeper.core.record import ColumnTreatment
from gatekeeper.core.request import Output
from gatekeeper.core.schema import POOLED, RELEASED_ROLES, Column, Schema
from gatekeeper.formats.dialect import Dialect
from gatekeeper.formats.reading.cells import ColumnLabels
from gatekeeper.formats.released import heading
from gatekeeper.formats.write import csv_dialect, date_format, inert

_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,14}")


class Link(Protocol):
    """Columns that point to the rows of another file, which is named without its suffix."""

    @property
    def columns(self) -> tuple[str, ...]: ...
    @property
    def stem(self) -> str: ...
    @property
    def parent_columns(self) -> tuple[str, ...]: ...


class Origin(Protocol):
    """What is known of the real table apart from its rows."""

    @property
    def treatments(self) -> Sequence[ColumnTreatment]: ...
    @property
    def labels(self) -> Mapping[str, ColumnLabels]: ...


@dataclass(frozen=True)
class WrittenTable:
    """A file that `write_release` wrote, with the schema and dialect that it was given."""

    path: Path
    schema: Schema
    dialect: Dialect
    source: Origin
    primary_key: tuple[str, ...] = ()
    foreign_keys: Sequence[Link] = ()


def build_codebook(tables: Sequence[WrittenTable], output: Output) -> book.Codebook:
    names: dict[str, str] = {}
    for number, table in enumerate(tables, start=1):
        name = re.sub(r"[^-a-z0-9_.]", "-", table.path.stem.lower())  # all that the format allows
        names[table.path.stem] = f"{name}-{number}" if name in names.values() else name
    resources = tuple(_resource(table, output, names) for table in tables)
    return book.Codebook.of(book.Package(profile=book.PROFILE, resources=resources))


def _resource(table: WrittenTable, output: Output, names: dict[str, str]) -> book.Resource:
    text = csv_dialect(output, table.dialect) if output.format == "csv" else None

    def headings(columns: Sequence[str]) -> tuple[str, ...]:
        return tuple(heading(name, output.format) for name in columns)

    cells = _distinct_cells(table.path, text)
    columns = {heading(column.name, output.format): column for column in table.schema.columns}
    fields = [
        _field(name, found, columns.get(name) or Column(name=name, type="text"), text, table.source)
        for name, found in cells.items()
    ]
    if output.format == "parquet":  # Frictionless reads it through pandas, which spells them so
        missing = {"missing_values": ("nan", "NaT")}
        fields = [f if f.type == "string" else f.model_copy(update=missing) for f in fields]
    dropped = [
        treated.name
        for treated in table.source.treatments
        if treated.role not in RELEASED_ROLES and heading(treated.name, output.format) not in cells
    ]
    links = [
        book.ForeignKey(
            fields=headings(link.columns),
            reference=book.Reference(
                resource=names[link.stem], fields=headings(link.parent_columns)
            ),
        )
        for link in table.foreign_keys
    ]
    encoding = dialect = None
    if text:
        encoding = re.sub(r"^cp(?=125)", "windows-", text.encoding).removesuffix("-sig")
        dialect = book.CsvDialect(
            delimiter=text.delimiter, line_terminator=text.line_end, double_quote=True
        )
    return book.Resource(
        name=names[table.path.stem],
        path=table.path.name,
        format=output.format,
        encoding=encoding,
        dialect=dialect,
        description=f"Dropped from the source: {', '.join(dropped)}." if dropped else None,
        dropped_columns=tuple(dropped),
        table_schema=book.TableSchema(
            fields=tuple(fields),
            primary_key=headings(table.primary_key) or None,
            foreign_keys=tuple(links) or None,
        ),
    )


def _distinct_cells(path: Path, text: Dialect | None) -> dict[str, list[Any]]:
    """Return each column's distinct cells. A missing value is an empty text or None."""
    if path.suffix == ".parquet":
        with pq.ParquetFile(path) as file:
            return {
                name: file.read([name], use_threads=False)[name].unique().to_pylist()
                for name in file.schema_arrow.names
            }
    if text:
        frame = pd.read_csv(
            path, sep=text.delimiter, encoding=text.encoding, dtype="category", na_filter=False
        )
    else:
        frame = pd.read_excel(path, dtype=object, na_filter=False)
    return {str(name): list(frame[name].unique()) for name in frame}


def _field(
    name: str, cells: list[Any], column: Column, text: Dialect | None, source: Origin
) -> book.Field:
    if is_key := column.role not in RELEASED_ROLES:  # there may be millions, and all are alike
        cells = [*cells[:2], *(missing for missing in ("", None) if missing in cells)]
    filled = [cell for cell in cells if cell not in ("", None)]
    values = [_parsed(cell, column, text) for cell in filled]
    kind = _type_of(values, column)
    ordered = sorted(zip(map(str, filled) if kind == "string" else values, filled, strict=True))
    coarsened = next((t.coarsened for t in source.treatments if t.name == column.name), None)
    labels = source.labels.get(column.name)
    labelled = _labelled(labels) if labels and not coarsened else {}  # a coarser code is another

    codes: list[book.Category] = []
    low = high = None
    is_coded = column.type in ("category", "boolean")
    if is_coded or labelled:  # a quantity may have a few labels too, as at the ends of a scale
        codes = [
            book.Category(value=value, **labelled.get(_code(value), {}))
            for value, _ in ordered
            if is_coded or _code(value) in labelled
        ]
    if ordered and not (is_coded or is_key or kind == "string"):
        low, high = (_bound(*ordered[end], kind) for end in (0, -1))
    # The standard's `categories` are all of a field's values, and no two may share a label.
    named = [code.label for code in codes if code.label]
    standard = is_coded and kind in ("string", "integer") and len(set(named)) == len(named)
    dated = kind in ("date", "datetime")
    notes = {
        "New ids, which match no real one.": is_key,
        column.written_note: column.written_note,
        "A spreadsheet's serial date: days since 1899-12-30.": column.is_temporal
        and kind in ("integer", "number"),
        f"Coarsened: {coarsened}.": coarsened,
        f"'{POOLED}' stands for all values that few patients have.": POOLED in filled,
    }
    return book.Field(
        name=name,
        type=kind,
        title=labels.title if labels else None,
        description=" ".join(note for note, holds in notes.items() if holds) or None,
        format=date_format(column, text) if text and dated else None,
        decimal_char=text.decimal if text and kind == "number" else None,
        unit=column.unit,
        coarsened=coarsened,
        categories=tuple(codes) if codes and standard else None,
        value_labels=tuple(codes) if codes and not standard else None,
        constraints=book.Constraints(
            required=len(filled) == len(cells),
            minimum=low,
            maximum=high,
            enum=tuple(code.value for code in codes) if is_coded and codes else None,
        ),
    )


def _labelled(labels: ColumnLabels) -> dict[str, dict[str, str]]:
    """Return what the source says of a cell, by the cell's text."""
    if not labels.applied:
        return {code: {"label": label} for code, label in labels.values.items()}
    shared = Counter(labels.values.values())  # naming all of a label's codes would show rare ones
    return {
        cell: {"label": label, "source_code": code}
        for code, label in labels.values.items()
        for cell in (label, inert(label))
        if shared[label] == 1
    }


def _code(value: object) -> str:
    return f"{value:.15g}" if isinstance(value, float) else str(value)


def _parsed(cell: Any, column: Column, text: Dialect | None) -> Any:
    """Return what a cell stands for, or its text where it is no plain number or date."""
    try:
        if column.written_type == "text" or not isinstance(cell, str):
            return cell
        if text is None:  # in a workbook, a date before 1900 is text
            return datetime.fromisoformat(cell) if column.is_temporal else cell
        if column.is_temporal and (spelling := date_format(column, text)):
            return datetime.strptime(cell, spelling)
        if _WHOLE.fullmatch(cell):
            return int(cell)
        return cell if column.is_categorical else float(cell.replace(text.decimal, "."))
    except ValueError:
        return cell


def _type_of(values: list[Any], column: Column) -> book.FieldType:
    if any(isinstance(value, str) for value in values) or (column.is_categorical and not values):
        return "string"
    if column.is_temporal and all(isinstance(value, date) for value in values):
        return "datetime" if column.type == "datetime" else "date"
    whole = column.type != "number" and all(isinstance(value, int) for value in values)
    return "integer" if whole else "number"


def _bound(value: Any, cell: Any, kind: book.FieldType) -> book.Value:
    """Return a lowest or highest value, a date as the field's format spells it."""
    if not isinstance(value, date):
        return value
    if isinstance(cell, str):
        return cell
    return value.isoformat() if kind == "datetime" else f"{value:%Y-%m-%d}"
