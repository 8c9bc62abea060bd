"""A cohort's tables as 16-bit hashes of their cells, which the ledger keeps encrypted.

A cell's hash depends on its value alone, so it outlasts a new name or place for its column.
"""

import io
import re
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from cryptography.hazmat.primitives.ciphers.aead import AESSIV
from scipy import sparse

from gatekeeper.ledger.entries import Snapshot
from gatekeeper.ledger.store import Ledger, derive_key

_BITS = 16


@dataclass(frozen=True, eq=False)
class Cells:
    """One table."""

    name: str
    columns: dict[str, np.ndarray]
    patients: np.ndarray  # each row's

    @classmethod
    def of(cls, name: str, patients: np.ndarray, hashes: Mapping[str, np.ndarray]) -> "Cells":
        short = {n: (h >> np.uint64(64 - _BITS)).astype(np.uint16) for n, h in hashes.items()}
        return cls(name, short, patients)

    def take(self, names: Sequence[str], rows: np.ndarray | slice = np.s_[:]) -> list[np.ndarray]:
        return [self.columns[name][rows] for name in names]

    @cached_property
    def repeats(self) -> bool:
        """Whether a patient has several rows."""
        return bool(np.bincount(self.patients).max() > 1)

    @cached_property
    def shares(self) -> sparse.csr_array:
        """The share of each hash in each column."""
        counts = (np.bincount(column, minlength=2**_BITS) for column in self.columns.values())
        return sparse.vstack([sparse.csr_array(c[None] / len(self.patients)) for c in counts])


def plain(name: str) -> str:
    """Return a column's name without its case and punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold())


def store(ledger: Ledger, tables: Sequence[Cells]) -> str:
    """Rows are sorted by patient and content, so they keep nothing of the export's order."""
    arrays = []
    for table in tables:
        values = np.array(list(table.columns.values()))
        order = np.lexsort((values.sum(axis=0), table.patients))
        arrays += [table.patients[order].astype(np.int32), values[:, order]]
    return store_arrays(ledger, arrays)


def stored(ledger: Ledger, snapshot: Snapshot) -> list[Cells]:
    arrays = stored_arrays(ledger, snapshot.cells)
    return [
        Cells(table, dict(zip(columns, values, strict=True)), patients)
        for (table, columns), patients, values in zip(
            snapshot.tables, arrays[::2], arrays[1::2], strict=True
        )
    ]


def store_arrays(ledger: Ledger, arrays: Sequence[np.ndarray]) -> str:
    """AES-SIV is deterministic, so the same arrays are stored once however often they are used."""
    packed = io.BytesIO()
    for array in arrays:
        np.save(packed, np.ascontiguousarray(array), allow_pickle=False)
    return ledger.store_cohort(_cipher(ledger).encrypt(zlib.compress(packed.getvalue(), 1), None))


def stored_arrays(ledger: Ledger, digest: str) -> list[np.ndarray]:
    content = zlib.decompress(_cipher(ledger).decrypt(ledger.cohort(digest), None))
    packed, arrays = io.BytesIO(content), []
    while packed.tell() < len(content):
        arrays.append(np.load(packed, allow_pickle=False))
    return arrays


def _cipher(ledger: Ledger) -> AESSIV:
    return AESSIV(derive_key(ledger.secret, "snapshots"))
