"""A cohort's rows as they were read, by which the ledger recognises its patients in later runs.

This is the ledger's `Members`. Only keys leave it, which the ledger hashes with the site's secret.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from gatekeeper.cohort import row_keys
from gatekeeper.formats import digests
from gatekeeper.formats.column_names import hints
from gatekeeper.formats.reading.labels import patient_key

_FOLDS = 3
_AGE = re.compile(r"(pat(ient)?[\W_]?)?(age|alter)(group|gruppe|band|years|[\W_].*)?|(birth|geburts)[\W_]?(year|jahr)|yob|jahrgang", re.I)  # fmt: skip  # noqa: E501
_LEAST_FILLED = 0.8


@dataclass(frozen=True)
class SourceRows:
    rows: pd.DataFrame  # every column, after opt-outs and before coarsening
    patient_keys: np.ndarray  # one a row
    id_column: str | None
    released: tuple[str, ...]
    held_out: frozenset[str] | None = None  # patient keys, once gatekeeper has split the cohort
    _cells: dict[str, np.ndarray] = field(default_factory=dict, repr=False)

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(self.rows.columns)

    def ids(self, column: str) -> np.ndarray:
        return self.patient_keys if column == self.id_column else id_keys(self.rows[column])

    def whole_rows(self, columns: Sequence[str]) -> np.ndarray:
        return row_keys.whole_row_keys(self._hashed(columns))

    def column_sets(self) -> list[tuple[str, ...]]:
        """The released columns, and parts of them that outlast a change to any one column."""
        names = sorted(self.released)
        parts = (
            tuple(name for place, name in enumerate(names) if place % _FOLDS != fold)
            for fold in range(_FOLDS if len(names) >= _FOLDS else 0)
        )
        telling = (p for p in parts if self._shared_rows(p) <= len(self.rows) / 10)
        return [tuple(names), *telling]

    def row_keys(self, columns: Sequence[str]) -> np.ndarray:
        exact = row_keys.contents(self._hashed(columns))
        numbers = row_keys.occurrences(exact, pd.util.hash_array(self.patient_keys))
        return row_keys.spelled_keys(exact, numbers)

    def chance_matches(self, columns: Sequence[str]) -> float:
        expected = np.minimum(row_keys.chance_twins(self._hashed(columns)), 1).sum()
        return max(float(expected), self._shared_rows(columns))

    def traits(self) -> dict[str, np.ndarray]:
        """The patients in two halves by sex, and in two by age, where the table has these."""
        found: dict[str, np.ndarray] = {}
        for name in self.columns:
            values = self.rows[name]
            if values.notna().mean() < _LEAST_FILLED:
                continue
            if re.fullmatch(r"(pat(ient)?[\W_]?)?(sex|gender|geschlecht)", name, re.I):
                found.setdefault("sex", (values == values.mode()[0]).to_numpy())
            elif _AGE.fullmatch(name) or (values.dtype.kind == "M" and hints(name, "birth")):
                if values.dtype == object:  # bands, such as 70-79
                    values = values.str.extract(r"(\d+)")[0].astype(float)
                found.setdefault("age", (values > values.median()).to_numpy())
        return found

    def _shared_rows(self, columns: Sequence[str]) -> int:
        """How many rows another patient has too."""
        pairs = pd.DataFrame({"row": row_keys.contents(self._hashed(columns))})
        pairs["patient"] = self.patient_keys
        return int(pairs.drop_duplicates()["row"].duplicated(keep=False).sum())

    def _hashed(self, columns: Sequence[str]) -> dict[str, np.ndarray]:
        for name in columns:
            if name not in self._cells:
                self._cells[name] = digests.cell_hashes(self.rows[name])
        return {name: self._cells[name] for name in columns}


def patient_keys(rows: pd.DataFrame, id_column: str | None, released: Sequence[str]) -> np.ndarray:
    """One a row: its id or, without one, a key from the released columns."""
    if id_column in rows:
        return id_keys(rows[id_column])
    return row_keys.row_keys({name: digests.cell_hashes(rows[name]) for name in released})


def id_keys(ids: pd.Series) -> np.ndarray:
    codes, distinct = pd.factorize(ids.to_numpy())
    written = map("{:.0f}".format if ids.dtype == float else str, distinct)
    return np.array([*map(patient_key, written), ""], dtype=object)[codes]
