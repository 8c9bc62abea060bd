"""Changing a table whose columns the user has named."""

from collections.abc import Mapping
from typing import Any

import pandas as pd


def with_columns(rows: pd.DataFrame, columns: pd.DataFrame | Mapping[str, Any]) -> pd.DataFrame:
    """As pandas's `assign`, which fails on a column called `self`."""
    rows = rows.copy()
    for name, cells in columns.items():
        rows[name] = cells
    return rows
