"""Hashes of a parsed table that no spelling or file format changes."""

import hashlib
import json
from collections.abc import Mapping

import numpy as np
import pandas as pd

from gatekeeper.core.schema import ColumnType
from gatekeeper.formats.reading.labels import TRUTH


def fingerprint(rows: pd.DataFrame, types: Mapping[str, ColumnType]) -> str:
    digest = hashlib.sha256(json.dumps([1, *types.items()]).encode())
    for name, kind in types.items():
        digest.update(_hashes(rows[name], by_value=kind == "boolean").astype("<u8").tobytes())
    return digest.hexdigest()


def cell_hashes(values: pd.Series) -> np.ndarray:
    """Hashes that a column keeps when it is declared with another type."""
    return _hashes(values, by_value=True)


def _hashes(values: pd.Series, *, by_value: bool) -> np.ndarray:
    """One hash a cell. By value, the labels `yes` and `1` and the number 1 are the same."""
    codes, distinct = pd.factorize(values.to_numpy())
    if distinct.dtype.kind == "M":
        hashes = pd.util.hash_array(distinct.view("i8"))
    elif distinct.dtype.kind == "f":
        hashes = _of_numbers(distinct)
    else:
        hashes = pd.util.hash_array(distinct, categorize=False)
        if by_value:
            meant = pd.Series(
                [TRUTH.get(label.casefold(), label) for label in distinct], dtype=object
            )
            numbers = pd.to_numeric(meant, errors="coerce").to_numpy(dtype=float)
            hashes = np.where(np.isfinite(numbers), _of_numbers(numbers), hashes)
    return np.append(hashes, np.uint64(0))[codes]


def _of_numbers(numbers: np.ndarray) -> np.ndarray:
    """To 15 significant digits, which is all that a spreadsheet keeps."""
    rounded = numbers + 0.0
    with np.errstate(all="ignore"):
        long = np.round(numbers, 6) != numbers
    rounded[long] = [float(f"{number:.15g}") for number in numbers[long].tolist()]
    return pd.util.hash_array(rounded.view("u8") + np.uint64(1))
