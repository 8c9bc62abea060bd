"""From a file or a query to typed columns. What is ambiguous is refused, never guessed."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from gatekeeper.core.errors import InputError, Problem
from gatekeeper.core.forms import Form, part_names
from gatekeeper.core.kinds import AnyKind
from gatekeeper.core.request import ColumnSpec, Reading, Source
from gatekeeper.core.schema import RELEASED_ROLES, ColumnType
from gatekeeper.formats import digests
from gatekeeper.formats.dialect import Dialect
from gatekeeper.formats.reading.cells import Cells, ColumnLabels, Sheet
from gatekeeper.formats.reading.column_warnings import doubts
from gatekeeper.formats.reading.columns import TEMPORAL, Habits, RawColumn, habits_of
from gatekeeper.formats.reading.labels import composed
from gatekeeper.formats.reading.mixed import open_column
from gatekeeper.formats.reading.sources import read_sheet

_NO_NAME = re.compile(r"|Unnamed: \d+|__index_level_\d+__")


@dataclass(frozen=True)
class Parsed:
    rows: pd.DataFrame  # every column, in the form that `core.schema` describes
    types: dict[str, ColumnType]
    dialect: Dialect
    notes: tuple[Problem, ...]
    kinds: dict[str, AnyKind] = field(default_factory=dict)
    labels: dict[str, ColumnLabels] = field(default_factory=dict)
    settings: dict[str, object] = field(default_factory=dict)  # what had to be worked out
    # `rows` has a mixed column's whole cells. These are its forms, and the values of its parts.
    forms: dict[str, tuple[Form, ...]] = field(default_factory=dict)
    parts: dict[str, np.ndarray] = field(default_factory=dict)

    def settled(self, source: Source) -> Source:
        """Return the source with what was worked out, so that no later extract is guessed at."""
        return source.model_copy(update=self.settings)

    def values(self, part: str) -> np.ndarray:
        """Return a plain column, or a part of a mixed one."""
        return self.parts[part] if part in self.parts else self.rows[part].to_numpy()

    @cached_property
    def fingerprint(self) -> str:
        """Equal for two spellings or formats of one table."""
        worded = (name for name in self.forms if self.rows[name].dtype == object)
        parts = {part: self.types[n] for n in worded for part in part_names(n, self.forms[n])}
        rows = {**self.rows, **{part: self.parts[part] for part in parts}}
        return digests.fingerprint(pd.DataFrame(rows, copy=False), self.types | parts)


def parse(source: Source, columns: Mapping[str, ColumnSpec] | None = None) -> Parsed:
    """An undeclared column gets its type from its content. Raises every problem at once."""
    parsed, problems = parse_sheet(read_sheet(source, columns), source, columns or {})
    InputError.raise_if_any(problems)
    return parsed


def parse_sheet(
    sheet: Sheet, reading: Reading, specs: Mapping[str, ColumnSpec]
) -> tuple[Parsed, list[Problem]]:
    """As `parse`, but a column with a problem comes back as text, beside its problem."""
    named, notes = name_columns(sheet, reading)
    columns = [open_column(name, cells, reading, specs.get(name)) for name, cells in named.items()]
    habits = habits_of(columns, sheet.dialect.delimiter if sheet.dialect.format == "csv" else "")
    values: dict[str, np.ndarray] = {}
    types: dict[str, ColumnType] = {}
    problems: list[Problem] = []
    type: ColumnType
    for column in columns:
        role = column.spec.role if column.spec else "other"
        try:
            type, distinct = (
                ("text", column.labels()) if role == "patient_id" else column.read(habits)
            )
        except InputError as error:
            type, distinct = "text", column.labels()
            problems += error.problems if role in RELEASED_ROLES else ()
        types[column.name], values[column.name] = type, distinct[column.cells.codes]
        notes += (*column.notes, *doubts(column)) if role in RELEASED_ROLES else ()
    parts = {part: each[c.cells.codes] for c in columns for part, each in c.parts.items()}
    problems += (
        Problem(cause=f"`{part}` names a column, and a part of `{c.name}`.", fix="Rename it.")
        for c in columns
        for part in c.parts
        if part != c.name and part in named
    )
    dialect = _dialect(sheet.dialect, columns, habits, reading)
    return Parsed(
        pd.DataFrame(values, copy=False),
        types,
        dialect,
        (*sheet.notes, *notes),
        kinds={c.name: c.kind for c in columns if c.kind and types[c.name] in c.kind.types},
        labels=sheet.labels,
        settings=_settings(sheet, columns, habits, reading),
        forms={column.name: column.forms for column in columns if column.parts},
        parts=parts,
    ), problems


def name_columns(sheet: Sheet, reading: Reading) -> tuple[dict[str, Cells], list[Problem]]:
    """The columns by distinct names, without unnamed ones that are empty or number the rows."""
    if not sheet.columns or not len(sheet.columns[0].codes):
        raise InputError("The table has no rows.", "Check the export.")
    names = [" ".join(composed(name).split()) for name in sheet.names]
    repeats = {n: c for n, c in Counter(names).items() if c > 1 and not _NO_NAME.fullmatch(n)}
    if reading.duplicate_headers == "refuse":
        InputError.raise_if_any(
            Problem(
                cause=f"The header names {count} columns `{name}`.",
                fix="Rename them, or set `duplicate_headers: number`.",
            )
            for name, count in repeats.items()
        )
    named: dict[str, Cells] = {}
    notes = []
    for place, (written, cells) in enumerate(zip(names, sheet.columns, strict=True), 1):
        name = stem = written
        if _NO_NAME.fullmatch(written):
            if cells.among([""]).all():
                continue
            if len(names) > 1 and not named and _numbers_rows(cells):
                notes.append(Problem(cause="Left out: an unnamed column of row numbers.", fix=""))
                continue
            name = stem = f"column_{place}"
            cause = f"Column {place} has no name, and is called `{name}`."
            notes.append(
                Problem(cause=cause, fix="If the header is another row, set `header_row`.")
            )
        number = 1
        while name in named or (name != written and name in names):
            number += 1
            name = f"{stem}_{number}"
        named[name] = cells
    if not named:
        raise InputError("The table has no columns.", "Check the export.")
    return named, notes


def _numbers_rows(cells: Cells) -> bool:
    return len(cells.texts) == len(cells.codes) and bool(cells.matches(r"\d+").all())


def _settings(
    sheet: Sheet, columns: list[RawColumn], habits: Habits, reading: Reading
) -> dict[str, object]:
    """Return the unset settings in which the file differs from a plain one."""
    dated = (c for c in columns if c.type in TEMPORAL and c.dates.open_order.any())
    orders = {column.date_order(habits) for column in dated}
    found = {
        "header_row": sheet.header_row,
        "delimiter": sheet.dialect.delimiter,
        # A point is plain, except between semicolons.
        "decimal": habits.decimal
        if habits.decimal == "," or sheet.dialect.delimiter == ";"
        else None,
        "date_order": orders.pop() if len(orders) == 1 else None,
    }
    plain = {"header_row": 1, "delimiter": ","}
    return {k: v for k, v in found.items() if v != plain.get(k) and getattr(reading, k) is None}


def _dialect(found: Dialect, columns: list[RawColumn], habits: Habits, reading: Reading) -> Dialect:
    dated = (column for column in columns if column.type in TEMPORAL)
    formats = (column.dates.format(column.date_order(habits) or "dmy") for column in dated)
    usual = "," if found.delimiter == ";" else "."
    return found.model_copy(
        update={
            "decimal": reading.decimal or habits.decimal or usual,
            "date_format": next(filter(None, formats), found.date_format),
        }
    )
