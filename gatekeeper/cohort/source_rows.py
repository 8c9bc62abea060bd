"""A cohort's rows as they were read, by which the ledger recognises its patients in later runs.

This is the ledger's `Members`. Only keys leave it, which the ledger hashes with the site's secret.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from gatekeeper.cohort import row_keys
from gatekeeper.cohort.split import is_holdout
from gatekeeper.core.request import MAIN_TABLE
from gatekeeper.formats import digests
from gatekeeper.formats.column_names import hints
from gatekeeper.formats.frames import part_of
from gatekeeper.formats.reading.labels import patient_key

_AGE = re.compile(r"(pat(ient)?[\W_]?)?(age|alter)(group|gruppe|band|years|[\W_].*)?|(birth|geburts)[\W_]?(year|jahr)|yob|jahrgang", re.I)  # fmt: skip  # noqa: E501
_LEAST_FILLED = 0.8
_MOSTLY = 0.9


@dataclass(frozen=True, eq=False)
class SourceRows:
    rows: pd.DataFrame  # every column, after opt-outs and before coarsening
    patient_keys: np.ndarray  # one a row
    id_column: str | None
    released: tuple[str, ...]
    # By child table, each row's place in `keys`, and the released columns.
    children: Mapping[str, tuple[np.ndarray, pd.DataFrame]] = field(default_factory=dict)

    split = staticmethod(is_holdout)

    @cached_property
    def keys(self) -> np.ndarray:
        return pd.unique(self.patient_keys)

    @cached_property
    def row_patients(self) -> np.ndarray:
        return pd.factorize(self.patient_keys)[0]

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(self.rows.columns)

    @cached_property
    def identifiers(self) -> tuple[str, ...]:
        withheld = (name for name in self.columns if name not in (*self.released, self.id_column))
        return tuple(name for name in withheld if self._numbers_patients(self.rows[name]))

    def ids(self, column: str) -> np.ndarray:
        return self.patient_keys if column == self.id_column else id_keys(self.rows[column])

    def cells(self) -> dict[str, tuple[np.ndarray, dict[str, np.ndarray]]]:
        ids = {self.id_column, *self.identifiers} - set(self.released)
        main = self.row_patients, part_of(self.rows, (n for n in self.columns if n not in ids))
        return {
            name: (patients, {column: digests.cell_hashes(rows[column]) for column in rows})
            for name, (patients, rows) in {MAIN_TABLE: main, **self.children}.items()
            if rows.size
        }

    def whole_rows(self, columns: Sequence[str]) -> np.ndarray:
        return row_keys.whole_row_keys({n: digests.cell_hashes(self.rows[n]) for n in columns})

    def row_keys(self, columns: Mapping[str, str]) -> np.ndarray:
        cells = {then: digests.cell_hashes(self.rows[now]) for then, now in columns.items()}
        exact = row_keys.contents(cells)
        numbers = row_keys.occurrences(exact, pd.util.hash_array(self.patient_keys))
        return row_keys.spelled_keys(exact, numbers)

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
        first = np.unique(self.row_patients, return_index=True)[1]
        return {trait: half[first] for trait, half in found.items()}

    def _numbers_patients(self, values: pd.Series) -> bool:
        """Whether a column holds whole numbers or codes with digits, each of one patient."""
        sample = values.dropna().head(1000)
        if sample.empty or values.dtype.kind not in "fO":
            return False
        like_ids = sample % 1 == 0 if values.dtype == float else sample.str.match(r".{0,80}\d")
        if like_ids.mean() < _MOSTLY:
            return False
        owners = pd.Series(self.row_patients, values.index).groupby(values, sort=False).nunique()
        return bool((owners == 1).sum() >= _MOSTLY * owners.sum())


def patient_keys(rows: pd.DataFrame, id_column: str | None, released: Sequence[str]) -> np.ndarray:
    """One a row: its id or, without one, a key from the released columns."""
    if id_column in rows:
        return id_keys(rows[id_column])
    return row_keys.row_keys({name: digests.cell_hashes(rows[name]) for name in released})


def id_keys(ids: pd.Series) -> np.ndarray:
    codes, distinct = pd.factorize(ids.to_numpy())
    written = map("{:.0f}".format if ids.dtype == float else str, distinct)
    return np.array([*map(patient_key, written), ""], dtype=object)[codes]
