"""What the ledger may ask about a cohort. It gets keys, and never a row."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np


class Members(Protocol):
    """Every array has one entry for each row of the cohort."""

    @property
    def patient_keys(self) -> np.ndarray: ...

    @property
    def held_out(self) -> frozenset[str] | None:
        """The keys of the holdout, unless someone else made the split."""

    @property
    def id_column(self) -> str | None: ...

    @property
    def columns(self) -> tuple[str, ...]:
        """All of them, whatever their role."""

    def ids(self, column: str) -> np.ndarray:
        """The keys that the patients would have if this column were their id."""

    def whole_rows(self, columns: Sequence[str]) -> np.ndarray:
        """Keys from these columns that need neither their names nor their order."""

    def column_sets(self) -> list[tuple[str, ...]]:
        """The sets of columns by which to know these rows again. The first is all released ones."""

    def row_keys(self, columns: Sequence[str]) -> np.ndarray:
        """Keys from these columns that do not depend on any different row."""

    def chance_matches(self, columns: Sequence[str]) -> float:
        """How many rows an unrelated cohort of the same size and kind would match."""

    def traits(self) -> dict[str, np.ndarray]:
        """By `sex` and `age`, whether each row is in one half of the cohort or in the other."""


@dataclass(frozen=True)
class IdsOnly:
    """Patients of whom nothing is known but their ids."""

    patient_keys: np.ndarray
    held_out: None = None
    id_column: str = ""
    columns: tuple[str, ...] = ()

    def ids(self, _: object) -> np.ndarray:
        return self.patient_keys

    whole_rows = row_keys = ids

    def column_sets(self) -> list[tuple[str, ...]]:
        return []

    def chance_matches(self, _: object) -> float:
        return 0

    def traits(self) -> dict[str, np.ndarray]:
        return {}


def as_members(patients: Members | Sequence[str]) -> Members:
    if isinstance(patients, Sequence):
        return IdsOnly(np.array(patients, dtype=object))
    return patients
