"""What the ledger may ask about a cohort. It gets keys and hashes, and never a value."""

from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np


class Members(Protocol):
    """Patients are numbered by their place in `keys`. A row is one of the main table."""

    @property
    def keys(self) -> np.ndarray:
        """Each patient's id or, without one, a key from their row."""

    @property
    def row_patients(self) -> np.ndarray: ...

    @property
    def id_column(self) -> str | None: ...

    @property
    def columns(self) -> tuple[str, ...]:
        """All of the main table's, whatever their role."""

    @property
    def released(self) -> tuple[str, ...]: ...

    @property
    def identifiers(self) -> tuple[str, ...]:
        """Further columns that number the patients, such as a hospital's own id."""

    def ids(self, column: str) -> np.ndarray:
        """Return each row's key if this column were the id, or "" where it is missing."""

    def cells(self) -> Mapping[str, tuple[np.ndarray, Mapping[str, np.ndarray]]]:
        """Return, by table, each row's patient and each column's hashes. The main one is first."""

    def traits(self) -> dict[str, np.ndarray]:
        """Return, by `sex` and `age`, whether each patient is in one half of the cohort."""

    def split(self, keys: np.ndarray, secret: bytes) -> np.ndarray:
        """Return whether each key is held out, where no earlier run has decided it."""

    def whole_rows(self, columns: Sequence[str]) -> np.ndarray:
        """Return each row's key as entries without a snapshot list a table without ids."""

    def row_keys(self, columns: Mapping[str, str]) -> np.ndarray:
        """Return each row's key in such an entry's row set. `columns` maps its names to ours."""
