"""Histories in `work/`, each set in a folder that is named by its digest."""

from pathlib import Path

from gatekeeper.core.errors import GatekeeperError
from gatekeeper.data.linked.histories import Histories, LinkedTable
from gatekeeper.data.store import read_table, write_table

# The column of a candidate's summary rows that names its histories, so one digest covers both.
HISTORIES = " histories"


def store_histories(histories: Histories, work: Path) -> str:
    """Returns the name to load them by."""
    digest = histories.digest()
    folder = work / "histories" / digest
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    for place, table in enumerate(histories.tables):
        write_table(histories.rows[table.name], table.table_schema, folder / f"{place}.parquet")
    return digest


def load_histories(digest: str, tables: tuple[LinkedTable, ...], work: Path) -> Histories:
    folder = work / "histories" / digest
    rows = {
        table.name: read_table(folder / f"{place}.parquet", table.table_schema)
        for place, table in enumerate(tables)
    }
    histories = Histories(tables, rows)
    if histories.digest() != digest:
        raise GatekeeperError(
            "The histories in work/ were changed during the run.", "Delete work/ and run again."
        )
    return histories
