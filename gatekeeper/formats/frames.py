"""Taking and changing the columns of a table, whatever the user has named them."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd


def part_of(
    rows: pd.DataFrame, names: Iterable[str], places: np.ndarray | None = None
) -> pd.DataFrame:
    """Return these columns of the rows at `places`, or of all, under a default index.

    The first rows in their order are not copied. So no table's cells are ever changed in place.
    """
    index = pd.RangeIndex(len(rows if places is None else places))
    chosen = slice(len(index)) if places is None or np.array_equal(places, index) else places
    return pd.DataFrame({name: rows[name].to_numpy()[chosen] for name in names}, index, copy=False)


def with_columns(rows: pd.DataFrame, columns: pd.DataFrame | Mapping[str, Any]) -> pd.DataFrame:
    """As pandas's `assign`, which fails on a column called `self`."""
    rows = rows.copy()
    for name, cells in columns.items():
        rows[name] = cells
    return rows
