"""Patients as the ledger knows them: sets of keyed hashes."""

import hashlib
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from gatekeeper.ledger.store import Ledger, derive_key

# 64 bits a patient: among a million patients, two share a hash with probability n²/2⁶⁵ < 10⁻⁷.
Hashes = NDArray[np.uint64]
_STORED_AS = "<u8"
NOBODY = -1


def hash_each(secret: bytes, keys: Iterable[str]) -> Hashes:
    keyed = hashlib.blake2b(key=derive_key(secret, "patients"), digest_size=8)

    def digest(key: str) -> bytes:
        state = keyed.copy()
        state.update(key.encode())
        return state.digest()

    return np.frombuffer(b"".join(map(digest, keys)), _STORED_AS)


def store(ledger: Ledger, hashes: Hashes) -> str:
    """Sorted and distinct, so that they keep nothing of the table's order."""
    return ledger.store_cohort(np.unique(hashes).astype(_STORED_AS).tobytes())


def stored(ledger: Ledger, digest: str) -> Hashes:
    return np.frombuffer(ledger.cohort(digest), _STORED_AS)


def held_by(ledger: Ledger, digest: str, hashes: Hashes) -> NDArray[np.bool_]:
    return places_in(stored(ledger, digest), hashes) != NOBODY


def places_in(listed: Hashes, hashes: Hashes) -> np.ndarray:
    """Return each hash's place in a sorted list, or NOBODY."""
    if not len(listed):
        return np.full(len(hashes), NOBODY)
    places = np.searchsorted(listed, hashes)
    return np.where(listed.take(places, mode="clip") == hashes, places, NOBODY)
