"""The last check, on the very bytes that leave.

A file is read back as text, by another reader than the product's own. Every column is searched for
the source's identifiers, and for the values that only a few patients hold in a column of that name.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from gatekeeper.core.measurement import Finding
from gatekeeper.core.schema import Column, Schema
from gatekeeper.evaluation.attacks.held_values import HeldValues, held_values
from gatekeeper.evaluation.attacks.rare_values import Identifiers, counted_in_file, finding_of
from gatekeeper.formats.dialect import Dialect
from gatekeeper.formats.reading.mixed import split_written
from gatekeeper.formats.write import date_format, inert

_NUMBER = r"^[^\w<>.-]*(-?\d+(?:\.\d+)?(?:e[-+]?\d+)?) ?[^\d:]*$"  # with or without a unit
_BARE_NUMBER = r"-?\d+(?:[.,]\d+)?(?:e[-+]?\d+)?"


@dataclass(frozen=True, eq=False)
class WrittenFile:
    """A released file, beside the training rows that it stands for."""

    path: Path
    dialect: Dialect  # the one that it was written in
    schema: Schema
    real: pd.DataFrame
    patients: np.ndarray  # one integer for each real row
    file_patients: np.ndarray | None = None  # the same for the file's, where it links them
    released: pd.DataFrame | None = None  # in an extension, rows of this table that are out already


def check_written(
    files: Iterable[WrittenFile], identifiers: Collection[str], smallest_cell: int
) -> Finding:
    """The rule `rare_values`, over every cell of every file."""
    known, counts = Identifiers(identifiers), dict[str, int]()
    for file in files:
        held = held_values(file.real, file.patients, smallest_cell, file.schema, file.released)
        counted = counted_in_file(file.file_patients, smallest_cell)
        written = {inert(name): name for name in held}
        mixed = {column.name: column for column in file.schema.mixed}
        for header, texts in _read_as_text(file).items():
            texts = pd.Series(texts.to_numpy(object, na_value=np.nan))
            name = written.get(str(header), str(header))
            flagged, usual = np.zeros(len(texts), bool), list[str]()
            numbers, own = _numbers(texts, file.dialect), np.empty(0)
            if name in mixed:
                flagged = _in_parts(texts, mixed[name], file, held, known, counted)
                usual, numbers = [form.pattern for form in mixed[name].forms], numbers * np.nan
            elif name in held and file.real[name].dtype == object:
                labels = {inert(label): label for label in held[name].values}
                flagged = held[name].pointing(texts.map(labels).fillna(texts), counted)
                usual = list(held[name].usual)
                own = _numbers(pd.Series(usual, dtype=object), file.dialect).to_numpy()
            elif name in held:
                column = file.schema.column(name)
                if column.is_temporal:
                    dates = _dates(texts, column, file.dialect)
                    flagged, numbers = (
                        held[name].pointing(dates, counted),
                        numbers.mask(dates.notna()),
                    )
                    texts = texts.mask(dates.notna())
                else:
                    flagged = held[name].pointing(numbers, counted)
                own = held[name].values.to_numpy()
            # An id such as 12345A has the shape of a number with a unit, so both are looked up.
            flagged |= known.among_labels(texts.mask(texts.isin(_bare_numbers(texts))), usual)
            flagged |= known.among_numbers(numbers.to_numpy(), own)
            counts[name] = counts.get(name, 0) + int(flagged.sum())
    return finding_of(counts)


def _in_parts(
    texts: pd.Series,
    column: Column,
    file: WrittenFile,
    held: dict[str, HeldValues],
    known: Identifiers,
    counted: np.ndarray | None,
) -> np.ndarray:
    """Flag the cells of a mixed column by their word and by each of their numbers."""
    cells = pa.array(texts.str.removeprefix("'"), pa.string(), from_pandas=True)
    flagged = np.zeros(len(texts), bool)
    for name, values in split_written(cells, column, file.dialect).items():
        if name not in held:  # it repeats its owner's, which is checked there
            continue
        flagged |= held[name].pointing(pd.Series(values), counted)
        if values.dtype == float:
            flagged |= known.among_numbers(values, held[name].values.to_numpy())
        elif values.dtype == object:
            flagged |= known.among_labels(pd.Series(values), held[name].usual)
    return flagged


def _bare_numbers(texts: pd.Series) -> pd.Series:
    distinct = pd.Series(texts.dropna().unique(), dtype=object)
    return distinct[distinct.str.fullmatch(_BARE_NUMBER).astype(bool)]


def _read_as_text(file: WrittenFile) -> pd.DataFrame:
    """Return the cells packed, as a table of millions of Python strings would not fit."""
    as_text = {"dtype": "string[pyarrow]", "keep_default_na": False, "na_values": [""]}
    if file.path.suffix == ".parquet":
        table = pq.read_table(file.path)
        return table.cast(pa.schema((name, pa.string()) for name in table.column_names)).to_pandas()
    if file.path.suffix == ".xlsx":
        return pd.read_excel(file.path, engine="openpyxl", **as_text)
    dialect = file.dialect
    return pd.read_csv(file.path, sep=dialect.delimiter, encoding=dialect.encoding, **as_text)


def _numbers(texts: pd.Series, dialect: Dialect) -> pd.Series:
    codes, distinct = pd.factorize(texts)
    pointed = pd.Series(distinct, dtype=object).str.replace(dialect.decimal, ".")
    return pd.Series(np.append(pointed.str.extract(_NUMBER)[0].astype(float), np.nan)[codes])


def _dates(texts: pd.Series, column: Column, dialect: Dialect) -> pd.Series:
    if format := date_format(column, dialect):
        spelled = pd.to_datetime(texts, format=format, errors="coerce")
    else:
        days = _numbers(texts, dialect)
        spelled = pd.to_datetime(days, unit="D", origin="1899-12-30", errors="coerce").dt.round("s")
    return spelled.fillna(pd.to_datetime(texts, format="ISO8601", errors="coerce"))
