"""A released file's cells as they are spelt, so that its rows can go out again unchanged."""

import io
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from gatekeeper.core.codebook import Resource
from gatekeeper.formats.dialect import Dialect
from gatekeeper.formats.write import inert


def read_cells(content: bytes, resource: Resource) -> pd.DataFrame:
    file = io.BytesIO(content)
    if resource.dialect:
        return pd.read_csv(
            file,
            sep=resource.dialect.delimiter,
            encoding=resource.encoding,
            dtype=str,
            na_filter=False,
        )
    if resource.format == "parquet":
        return pd.read_parquet(file, dtype_backend="pyarrow")
    return pd.read_excel(file, dtype=object, keep_default_na=False, na_values=[""])


def heading(name: str, format: str) -> str:
    return inert(name) if format == "csv" else name


def write_cells(cells: pd.DataFrame, path: Path, dialect: Dialect) -> None:
    if path.suffix == ".csv":
        spelling = {"sep": dialect.delimiter, "lineterminator": dialect.line_end}
        cells.to_csv(path, index=False, encoding=dialect.codec, **spelling)
    elif path.suffix == ".parquet":
        table = pa.Table.from_pandas(cells, preserve_index=False)
        # With pandas's notes, a recipient would get other types than from the first file.
        pq.write_table(table.replace_schema_metadata(), path)
    else:
        options = {"in_memory": True, "strings_to_formulas": False, "strings_to_urls": False}
        with pd.ExcelWriter(path, "xlsxwriter", engine_kwargs={"options": options}) as book:
            cells.to_excel(book, sheet_name="synthetic", index=False, freeze_panes=(1, 0))


def with_iso_dates(cells: pd.DataFrame, resource: Resource) -> pd.DataFrame:
    """Respell the dates whose order of day and month a reader would otherwise have to guess."""
    cells = cells.copy()
    for field in resource.table_schema.fields:
        if field.format and field.format.startswith(("%d", "%m")):
            dates = pd.to_datetime(cells[field.name], format=field.format)
            cells[field.name] = dates.dt.strftime("%Y-%m-%d" + " %H:%M:%S" * ("%H" in field.format))
    return cells


def appended(first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
    """A Parquet column that is whole numbers in one part may be decimals or text in the other."""
    second = second[first.columns]
    for name in first.columns[first.dtypes != second.dtypes]:
        numeric = all(pd.api.types.is_numeric_dtype(part[name]) for part in (first, second))
        common = {name: pd.ArrowDtype(pa.float64() if numeric else pa.string())}
        first, second = first.astype(common), second.astype(common)
    return pd.concat([first, second], ignore_index=True)


def id_numbers(cells: pd.DataFrame, ids: Sequence[str]) -> pd.Series:
    """Return the digits of all synthetic ids in these columns."""
    written = pd.Series(cells[list(ids)].to_numpy(object).ravel(), dtype=object)
    return written.str.extract(r"(\d+)$")[0].dropna()


def renumbered(cells: pd.DataFrame, ids: Sequence[str], after: int, width: int) -> pd.DataFrame:
    """Let the synthetic ids go on counting from `after`."""
    shifted = {
        name: cells[name]
        .astype(object)
        .str.replace(r"\d+$", lambda digits: f"{int(digits[0]) + after:0{width}}", regex=True)
        .astype(cells[name].dtype)
        for name in ids
    }
    return cells.assign(**shifted)
