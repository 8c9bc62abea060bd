"""Matching a child table's rows to the rows that they name. No message quotes a key."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from gatekeeper.formats.reading.labels import patient_key

NOBODY = -1


def keys_of(rows: pd.DataFrame, columns: Sequence[str]) -> pd.Series:
    """One text a row, equal for every spelling of a key. None where a part of it is empty."""
    keys = _spelled(rows[columns[0]])
    for name in columns[1:]:
        keys = keys + "\0" + _spelled(rows[name])
    return keys


def positions(keys: pd.Series, among: pd.Series) -> np.ndarray:
    """For each key, the first row of `among` that holds it, or NOBODY."""
    distinct = among.dropna().drop_duplicates()
    found = pd.Index(distinct.to_numpy()).get_indexer(keys.to_numpy())
    return np.append(distinct.index.to_numpy(), NOBODY)[found]


def repeats(keys: pd.Series) -> int:
    """The rows whose key an earlier row has."""
    return int(keys.dropna().duplicated().sum())


def _spelled(values: pd.Series) -> pd.Series:
    codes, distinct = pd.factorize(values.to_numpy())
    spell = "{:.15g}".format if distinct.dtype.kind == "f" else str
    texts = np.array([*(patient_key(spell(value)) for value in distinct), None], dtype=object)
    return pd.Series(texts[codes], dtype=object)
