"""Opening a source. A file's content says what format it has; its name is never trusted."""

import gzip
import io
import re
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from gatekeeper.core.errors import InputError
from gatekeeper.core.request import ColumnSpec, Source
from gatekeeper.formats.reading import limits, typed
from gatekeeper.formats.reading.cells import Sheet, declared_names
from gatekeeper.formats.reading.delimited import read_delimited
from gatekeeper.formats.reading.grid import Grid, Row, find_table

# By format: what people call it, and how its files begin.
_FORMATS = {
    "xlsx": ("an Excel workbook (.xlsx)", rb"PK\x03\x04"),
    "xls": ("an Excel workbook without a password", rb"\xd0\xcf\x11\xe0"),
    "parquet": ("a Parquet file", rb"PAR1[\x00-\x08\x15\x19]"),
    "sav": ("an SPSS file", rb"\$FL[23]"),
    "dta": ("a Stata file", rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01"),
    "sas7bdat": ("a SAS data set", rb"\x00{12}\xc2\xea\x81\x60"),
    "xport": ("a SAS transport file", rb"HEADER RECORD\*{7}LIB"),
}


def read_sheet(source: Source, declared: Mapping[str, ColumnSpec] | None = None) -> Sheet:
    """Read a source's table as text. `declared` are the columns that a request expects."""
    opened = open_source(source, declared)
    sheet = find_table(opened, source, declared or ()) if isinstance(opened, Grid) else opened
    return replace(sheet, names=declared_names(sheet.names, declared or ()))


def open_source(source: Source, declared: Mapping[str, ColumnSpec] | None = None) -> Grid | Sheet:
    """Return a source's rows as they stand or, if its format knows them, its columns."""
    if source.database:
        from gatekeeper.formats.reading.database import read_database

        return read_database(source.database)
    if source.path is None:
        raise InputError("The request names no data.", "Set `data.path` or `data.database`.")
    content = _read_bytes(Path(source.path))
    format = next((f for f, (_, start) in _FORMATS.items() if re.match(start, content)), None)
    if format is None:
        return read_delimited(content, source)
    with _damage_named(format):
        if format == "parquet":
            return typed.read_parquet(content)
        if format not in ("xlsx", "xls"):
            from gatekeeper.formats.reading.statistical import read_statistical

            return read_statistical(content, format, source, declared or {})
        from gatekeeper.formats.reading import excel

        grid = (excel.read_xlsx if format == "xlsx" else excel.read_xls)(content, source.sheet)

    def rows() -> Iterator[Row]:
        with _damage_named(format):
            yield from grid.rows

    return replace(grid, rows=rows())


@contextmanager
def _damage_named(format: str) -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception:  # noqa: BLE001 - each library has its own, and their text can quote a cell
        raise InputError(
            f"The file cannot be read as {_FORMATS[format][0]}: it is damaged, incomplete or of "
            "another kind.",
            "Export it again, or save it as CSV.",
        ) from None


def _read_bytes(path: Path) -> bytes:
    """Return the file's content, unpacked if it is gzipped."""
    try:
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is not a file.", "Name the file that holds the table.")
        limits.check_size(path.stat().st_size)
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.", "Check the path.") from None
    if not content.startswith(b"\x1f\x8b"):
        return content
    try:
        # Measured first and kept only then, so that a bomb costs no memory.
        with gzip.open(io.BytesIO(content)) as file:
            while file.read(2**20):
                limits.check_size(file.tell(), packed=len(content))
        return gzip.decompress(content)
    except (OSError, EOFError, zlib.error):
        raise InputError(f"{path} is damaged or incomplete.", "Copy it again.") from None
