"""Telling patients apart by their rows, where no id does."""

from collections.abc import Iterable, Mapping
from functools import reduce

import numpy as np
import pandas as pd

# A hash of each cell, by column.
CellHashes = Mapping[str, np.ndarray]

_MISTAKES = 2  # twins by chance that may be taken for duplicates, in the whole table
_COMMON = 5  # where the usual row stands so often, equal rows are a pattern and no duplicates


def row_keys(cells: CellHashes) -> np.ndarray:
    """A patient key a row. A row that was exported twice is one patient, on one side of the split.

    In a coarse table identical rows are different patients, and get different keys. Were they kept
    together, no held-out patient would match a synthetic row, and any file would look like a leak.
    """
    exact, unordered = contents(cells), _total(cells.values())
    # The hash of the bare values outlasts a renaming, but rows with as many flags set share it.
    tied = pd.Series(exact).groupby(unordered).transform("nunique").to_numpy() > 1
    numbers = occurrences(exact)
    if numbers.any():
        numbers[unrepeatable(cells)] = 0
    return spelled_keys(np.where(tied, exact, unordered), numbers)


def whole_row_keys(cells: CellHashes) -> np.ndarray:
    """The keys under which the ledger lists a table without ids. They must never change.

    The hash is of the row's values as a set with repeats, so renaming, reordering or retyping
    columns keeps it. Rows that tie are put in an order that only the content decides.
    """
    unordered = _total(cells.values())
    placed = _total(pd.util.hash_array(h ^ h.sum()) for h in cells.values())
    return spelled_keys(unordered, occurrences(unordered, placed))


def contents(cells: CellHashes) -> np.ndarray:
    """A hash a row, of which value stands under which name. No other row has a part in it."""
    return _total(_named(name, hashes) for name, hashes in cells.items())


def occurrences(hashes: np.ndarray, rank: np.ndarray | None = None) -> np.ndarray:
    """How many equal hashes come before each, in the order of `rank`."""
    order = np.arange(len(hashes)) if rank is None else np.argsort(rank, kind="stable")
    numbers = np.empty(len(hashes), int)
    numbers[order] = pd.Series(order).groupby(hashes[order]).cumcount()
    return numbers


def spelled_keys(hashes: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    pairs = zip(hashes.tolist(), numbers.tolist(), strict=True)
    return np.array([f"row:{value:016x}:{number}" for value, number in pairs], dtype=object)


def unrepeatable(cells: CellHashes) -> np.ndarray:
    """The rows so unusual that an equal one is a duplicate, and not another patient.

    The allowance is for the whole table. Merging chance twins row by row would leave real patients
    matching each other less often than fresh ones match them, and any file would look like a copy.
    """
    expected = chance_twins(cells)
    if np.median(_equal(contents(cells))) >= _COMMON:
        return np.zeros(len(expected), bool)
    levels, level, counts = np.unique(expected, return_inverse=True, return_counts=True)
    return (np.cumsum(levels * counts) <= _MISTAKES)[level]


def chance_twins(cells: CellHashes) -> np.ndarray:
    """For each row, how many other patients of the table are expected to have the very same one.

    If λ are expected, and a share p has this row's value in some column, then about λ(1 − p)/p
    differ from it in that column alone. Counting those gives λ even where columns depend on each
    other. The figure for independent columns is the least that is assumed.
    """
    exact = contents(cells)
    equal, rows = _equal(exact), len(exact)
    neighbours, odds, independent = np.zeros(rows), np.zeros(rows), np.full(rows, float(rows))
    for name, hashes in cells.items():
        share = _equal(hashes) / rows
        neighbours += _equal(exact - _named(name, hashes)) - equal
        odds += (1 - share) / share
        independent *= share
    # Having no neighbour is partly luck, as the rows with just one show (Good 1953).
    alone = neighbours == 0
    neighbours[alone] = min((neighbours == 1).sum() / max(alone.sum(), 1), 1)
    return np.maximum(neighbours / np.maximum(odds, 1), independent)


def _total(hashes: Iterable[np.ndarray]) -> np.ndarray:
    return reduce(np.add, hashes, np.zeros(1, np.uint64))


def _named(name: str, hashes: np.ndarray) -> np.ndarray:
    return pd.util.hash_array(hashes ^ pd.util.hash_array(np.array([name], dtype=object))[0])


def _equal(hashes: np.ndarray) -> np.ndarray:
    codes = pd.factorize(hashes)[0]
    return np.bincount(codes)[codes]
