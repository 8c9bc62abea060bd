"""A cohort in `work/`: its main table as NAME.parquet, and the rest in the folder NAME.tables."""

import hashlib
import shutil
from pathlib import Path

import numpy as np
import pandas as pd

from gatekeeper.cohort.cohort import OWNER, PATIENT, Cohort, Layout
from gatekeeper.core.errors import GatekeeperError
from gatekeeper.core.request import MAIN_TABLE
from gatekeeper.core.schema import Schema
from gatekeeper.files import sha256_of
from gatekeeper.formats.frames import part_of
from gatekeeper.formats.store import read_table, write_table

_LINKS = [PATIENT, OWNER]
_NO_COLUMNS = Schema(columns=())


def write_cohort(cohort: Cohort, path: Path, ids: dict[str, np.ndarray] | None = None) -> str:
    """Write the files, and return their digest. `ids` are further columns, by patient."""
    main = cohort.rows[MAIN_TABLE]
    shown = {name: by_patient[main[PATIENT]] for name, by_patient in (ids or {}).items()}
    parts = [
        (pd.DataFrame({**part_of(main, cohort.schema.names), **shown}, copy=False), cohort.schema),
        (main[_LINKS], _NO_COLUMNS),
        *((cohort.rows[table.name], table.table_schema) for table in cohort.tables[1:]),
    ]
    path.with_suffix(".tables").mkdir(mode=0o700, exist_ok=True)
    for (rows, schema), file in zip(parts, _files(path, cohort.tables), strict=True):
        file.touch(mode=0o600)
        write_table(rows, schema, file)
    return cohort_digest(path, cohort.tables)


def read_cohort(path: Path, tables: tuple[Layout, ...], digest: str) -> Cohort:
    """Read what `write_cohort` wrote, and only if it still has that digest."""
    if cohort_digest(path, tables) != digest:
        raise GatekeeperError(
            f"{path.name} in work/ was changed during the run.", "Run the same command again."
        )
    _, links, *children = _files(path, tables)
    schema = tables[0].table_schema
    main = [part_of(read_table(path, schema), schema.names), read_table(links, _NO_COLUMNS)]
    rows = {MAIN_TABLE: pd.concat(main, axis=1, copy=False)}
    for table, file in zip(tables[1:], children, strict=True):
        rows[table.name] = read_table(file, table.table_schema)
    return Cohort(tables, rows)


def copy_cohort(source: Path, target: Path, tables: tuple[Layout, ...]) -> None:
    target.with_suffix(".tables").mkdir(mode=0o700, exist_ok=True)
    for old, new in zip(_files(source, tables), _files(target, tables), strict=True):
        shutil.copy(old, new)


def cohort_digest(path: Path, tables: tuple[Layout, ...]) -> str:
    digests = (sha256_of(file) if file.is_file() else "" for file in _files(path, tables))
    return hashlib.sha256(" ".join(digests).encode()).hexdigest()


def _files(path: Path, tables: tuple[Layout, ...]) -> list[Path]:
    folder = path.with_suffix(".tables")
    return [path, *(folder / f"{place}.parquet" for place in range(len(tables)))]
