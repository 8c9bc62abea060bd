"""Patients with the same id in two cohorts, and whether equal ids may be a coincidence."""

import math
import re
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from gatekeeper.ledger import hashes, snapshot
from gatekeeper.ledger.entries import Run
from gatekeeper.ledger.hashes import NOBODY
from gatekeeper.ledger.members import Members
from gatekeeper.ledger.run_folders import columns_of
from gatekeeper.ledger.store import Ledger

# In standard errors: agreement that chance can give, and the least that full agreement must be able
# to show before its absence means anything. Ages drift, so the same patients agree less on them.
_BY_CHANCE = 3.5
_POWER_NEEDED = {"sex": 7, "age": 12}
_RUNNING_NUMBERS = 20  # ids up to so many times the cohort's size may be two separate counts
_LEAST_SHARE = 0.1  # of the smaller cohort, for two columns that nobody declared to be the same id
_SAMPLE = 2000


@dataclass(frozen=True, eq=False)
class EqualIds:
    """Arrays have one entry for each of today's patients."""

    partners: np.ndarray  # the place in the earlier run's list, or NOBODY
    keys: np.ndarray
    declared: bool  # both are the patient id, or have one name of which one is
    running: bool  # both cohorts may simply have counted their patients


class Ids:
    """Today's patients, numbered by their place in the sorted list of their keyed hashes."""

    def __init__(self, members: Members, secret: bytes) -> None:
        self._members, self._secret = members, secret
        hashed = hashes.hash_each(secret, members.keys)
        self.listed, self._first, self.places = np.unique(hashed, True, True)
        self.keys = members.keys[self._first]
        self.row_patients = self.places[members.row_patients]
        self._of_column = cache(self._hash_column)

    def equal(self, ledger: Ledger, run: Run) -> EqualIds:
        """Return the pair of id columns that is least likely to be equal by coincidence."""
        members, marks = self._members, run.facts.marks
        id_column, columns = (marks.id_column, marks.columns) if marks else columns_of(run)
        lists = []
        if id_column is not None or columns is None:
            listed = hashes.stored(ledger, run.facts.cohort)
            lists.append((id_column, listed, np.arange(len(listed))))
        for name, digest in marks.snapshot.identifiers.items() if marks and marks.snapshot else ():
            listed, their_patients = snapshot.stored_arrays(ledger, digest)
            lists.append((name, listed, their_patients))
        found = []
        ours = [members.id_column, *members.identifiers, *{id_column} & set(members.columns)]
        for our in filter(None, dict.fromkeys(ours)):
            patients, keys, hashed = self._of_column(our)
            for their, listed, their_patients in lists:
                places = hashes.places_in(listed, hashed)
                hit = places != NOBODY
                are_ids = (our == members.id_column) + (their == id_column)
                declared = are_ids == 2 or (are_ids == 1 and our == their)
                smaller = min(len(self.listed), run.facts.patients)
                if hit.any() and (declared or hit.sum() >= _LEAST_SHARE * smaller):
                    partners, known_as = np.full(len(self.listed), NOBODY), self.keys.copy()
                    partners[patients[hit]] = their_patients[places[hit]]
                    known_as[patients[hit]] = keys[hit]
                    found.append(
                        EqualIds(partners, known_as, declared, self._are_running(keys[hit], run))
                    )
        nobody = EqualIds(np.full(len(self.listed), NOBODY), self.keys, False, True)
        return min(found, key=lambda ids: (ids.running, not ids.declared), default=nobody)

    def may_be_same_people(self, ledger: Ledger, run: Run, ids: EqualIds) -> bool:
        """A doubtful match counts, unless neither sex nor age goes with a running number."""
        marks, patients = run.facts.marks, np.flatnonzero(ids.partners != NOBODY)
        if not (ids.running and ids.declared and marks):
            return ids.declared or not ids.running
        telling = False
        for trait in self._traits.keys() & marks.traits.keys():
            hashed = self._of_trait(trait, ids.keys[patients])
            then = hashes.held_by(ledger, marks.traits[trait], hashed)
            agreement, power = _agreement(then, self._traits[trait][patients])
            if agreement > _BY_CHANCE:
                return True
            telling |= power >= _POWER_NEEDED[trait]
        return not telling

    def store_traits(self, ledger: Ledger) -> dict[str, str]:
        return {
            trait: hashes.store(ledger, self._of_trait(trait, self.keys[half]))
            for trait, half in (self._traits if self._members.id_column else {}).items()
        }

    def store_identifiers(self, ledger: Ledger) -> dict[str, str]:
        stored = {}
        for name in self._members.identifiers:
            patients, _, hashed = self._of_column(name)
            listed, first = np.unique(hashed, return_index=True)
            stored[name] = snapshot.store_arrays(ledger, [listed, patients[first].astype(np.int32)])
        return stored

    def _hash_column(self, name: str) -> tuple[np.ndarray, np.ndarray, hashes.Hashes]:
        """Return the patient, key and hash of each id in a column."""
        if name == self._members.id_column:
            return np.arange(len(self.listed)), self.keys, self.listed
        keys = self._members.ids(name)
        given = keys != ""
        return self.row_patients[given], keys[given], hashes.hash_each(self._secret, keys[given])

    def _are_running(self, keys: np.ndarray, run: Run) -> bool:
        endings = (re.search(r"\d+$", key) for key in keys[:: len(keys) // _SAMPLE + 1])
        numbers = [float(ending[0]) if ending else math.inf for ending in endings]
        largest = max(len(self.listed), run.facts.patients)
        return bool(np.median(numbers) <= _RUNNING_NUMBERS * largest)

    @cached_property
    def _traits(self) -> dict[str, np.ndarray]:
        return {trait: half[self._first] for trait, half in self._members.traits().items()}

    def _of_trait(self, trait: str, keys: np.ndarray) -> hashes.Hashes:
        return hashes.hash_each(self._secret, (f"{trait}\n{key}" for key in keys))


def _agreement(a: np.ndarray, b: np.ndarray) -> tuple[float, float]:
    """Return |φ|·√n of two flags, and the most that it can reach both ways with their shares."""
    p, q = float(a.mean()), float(b.mean())
    error = math.sqrt(p * (1 - p) * q * (1 - q) / len(a))
    if not error:
        return 0, 0
    most = min(min(p, q) - p * q, p * q - max(p + q - 1, 0))
    return abs(float((a & b).mean()) - p * q) / error, most / error
