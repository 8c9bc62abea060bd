"""Histories in `work/`, each set in a folder that is named by the digest of its files."""

import hashlib
import tempfile
from pathlib import Path

from gatekeeper.cohort.cohort import Cohort, Layout
from gatekeeper.core.errors import GatekeeperError
from gatekeeper.files import rename_durably, sha256_of
from gatekeeper.formats.store import read_table, write_table

# The column of a candidate's summary rows that names its histories, so one digest covers both.
HISTORIES = " histories"


def store_histories(histories: Cohort, work: Path) -> str:
    """Returns the name to load them by."""
    with tempfile.TemporaryDirectory(dir=work) as staging:
        paths = _paths(Path(staging), histories.tables)
        for table, path in zip(histories.tables, paths, strict=True):
            write_table(histories.rows[table.name], table.table_schema, path)
        digest = _digest(paths)
        folder = work / "histories" / digest
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        for path in paths:
            rename_durably(path, folder / path.name)
    return digest


def load_histories(digest: str, tables: tuple[Layout, ...], work: Path) -> Cohort:
    paths = _paths(work / "histories" / digest, tables)
    if not all(path.is_file() for path in paths) or _digest(paths) != digest:
        raise GatekeeperError(
            "The histories in work/ were changed during the run.", "Delete work/ and run again."
        )
    rows = {t.name: read_table(path, t.table_schema) for t, path in zip(tables, paths, strict=True)}
    return Cohort(tables, rows)


def _paths(folder: Path, tables: tuple[Layout, ...]) -> list[Path]:
    return [folder / f"{place}.parquet" for place in range(len(tables))]


def _digest(paths: list[Path]) -> str:
    return hashlib.sha256("".join(map(sha256_of, paths)).encode()).hexdigest()
