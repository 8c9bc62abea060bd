"""What no released history may do: leave its bounds in time, or be longer than all but a few."""

import numpy as np
import pandas as pd

from gatekeeper.cohort.clean import as_numbers
from gatekeeper.cohort.cohort import OWNER, PATIENT, Cohort, Layout
from gatekeeper.core.request import MAIN_TABLE
from gatekeeper.formats.frames import with_columns


def longest(histories: Cohort, smallest_cell: int) -> dict[str, int]:
    """By table, the number of rows that a whole cell of patients reaches."""
    found = {}
    for name in histories.rows:
        counts = np.sort(histories.counts(name))
        found[name] = int(counts[-min(smallest_cell, len(counts))])
    return found


def shortened(histories: Cohort, most: dict[str, int]) -> Cohort:
    """A history with more rows than `most` keeps its first ones."""
    return histories.keeping(
        {
            name: rows.groupby(PATIENT).cumcount().to_numpy() < most[name]
            for name, rows in histories.rows.items()
        }
    )


def in_bounds(histories: Cohort, table: Layout) -> np.ndarray:
    """Whether each row's time keeps to the table's `after` and `until`."""
    rows = histories.rows[table.name]
    inside = np.full(len(rows), True)
    if table.time and (table.after or table.until):
        times, known = as_numbers(rows[table.time]), _with_owners(histories, table)
        for name in table.after:
            inside &= ~(times < as_numbers(known[name]))
        for name in table.until:
            inside &= ~(times > as_numbers(known[name]))
    return inside


def made_consistent(histories: Cohort) -> Cohort:
    """Constant columns keep their first value, and a row outside its bounds in time is left out.

    A patient's own first row always stays.
    """
    made = Cohort(histories.tables, dict(histories.rows))
    for table in (table for table in made.tables if table.repeats):
        known = _with_owners(made, table)
        made.rows[table.name] = with_columns(made.rows[table.name], known[list(table.constant)])
    kept = {table.name: in_bounds(made, table) for table in made.tables}
    kept[MAIN_TABLE][made.first_rows] = True
    return made.keeping(kept)


def _with_owners(histories: Cohort, table: Layout) -> pd.DataFrame:
    """By row: its owner's columns, and its constants as the owner's first row has them."""
    rows = histories.rows[table.name]
    owners = histories.owners(table.owner).iloc[rows[OWNER]].reset_index(drop=True)
    own = [name for name in table.constant if name not in table.inherited]
    firsts = rows[own].iloc[np.searchsorted(rows[OWNER], rows[OWNER])].reset_index(drop=True)
    return with_columns(owners, firsts)
