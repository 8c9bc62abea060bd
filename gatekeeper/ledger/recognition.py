"""Which patients of a cohort were in an earlier run: by their ids, or else by their rows.

A doubtful match counts. Equal ids are set aside only on evidence that they are other people.
"""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from gatekeeper.ledger import hashes
from gatekeeper.ledger.entries import Marks, RowSet, Run
from gatekeeper.ledger.members import Members
from gatekeeper.ledger.run_folders import columns_of
from gatekeeper.ledger.store import Ledger

# In standard errors: agreement that chance can give, and the least that full agreement must be able
# to show before its absence means anything. Ages drift, so the same patients agree less on them.
_BY_CHANCE = 3.5
_ROOM_NEEDED = {"sex": 7, "age": 12}
_RUNNING_NUMBERS = 20  # ids up to so many times the cohort's size may be two separate counts


@dataclass(frozen=True)
class Match:
    """Rows of the present cohort that an earlier run held, and the keys that it knew them by."""

    rows: np.ndarray
    keys: np.ndarray
    hashes: hashes.Hashes


class Recogniser:
    def __init__(self, ledger: Ledger, members: Members) -> None:
        self._ledger, self.members = ledger, members
        self._keyed = cache(self._key)
        self._chance = cache(members.chance_matches)

    @cached_property
    def patients(self) -> np.ndarray:
        """Each row's patient, numbered from 0."""
        numbers: dict[str, int] = {}
        keys = self.members.patient_keys
        return np.array([numbers.setdefault(key, len(numbers)) for key in keys], dtype=int)

    @property
    def count(self) -> int:
        return int(self.patients.max(initial=-1)) + 1

    @cached_property
    def matches(self) -> list[tuple[Run, list[Match]]]:
        """The runs that held any of these patients, oldest first."""
        found = (
            (run, [match for match in self._matches(run) if match.rows.any()])
            for run in self._ledger.runs().values()
        )
        return [(run, matches) for run, matches in found if matches]

    def shared(self) -> list[tuple[Run, np.ndarray]]:
        """For each of those runs, which patients it held."""
        return [
            (run, self._patients_of(np.any([match.rows for match in matches], axis=0)))
            for run, matches in self.matches
        ]

    def sides(self, by_key: Callable[[np.ndarray], np.ndarray]) -> dict[str, bool]:
        """Whether each known patient is held out. The first run that split them decides.

        `by_key` is the split of a run that stored no marks.
        """
        sides: dict[str, bool] = {}
        decided = np.zeros(self.count, bool)
        for run, matches in self.matches:
            marks = run.facts.marks
            if marks and marks.held_out is None:
                continue
            for match in matches:
                rows = np.flatnonzero(match.rows & ~decided[self.patients])
                # Where a patient's rows were on both sides, a random one keeps the holdout's size.
                rows = rows[np.argsort(match.hashes[rows], kind="stable")]
                if marks and marks.held_out:
                    held = hashes.held_by(self._ledger, marks.held_out, match.hashes[rows])
                else:
                    held = by_key(match.keys[rows])
                sides.update(zip(self.members.patient_keys[rows], held.tolist(), strict=True))
                decided[self.patients[rows]] = True
        return sides

    def store(self) -> tuple[str, Marks]:
        """Put the cohort's hashes into the ledger. Returns the digest of its list, and the rest."""
        ledger, members = self._ledger, self.members
        listed = self._listed()[1]
        by_rows = {
            names: self._keyed(members.row_keys, names)[1] for names in members.column_sets()
        }
        held_out = None
        if members.held_out is not None:
            held = np.array([key in members.held_out for key in members.patient_keys], bool)
            held_out = hashes.store(
                ledger, np.concatenate([each[held] for each in (listed, *by_rows.values())])
            )
        ids, first = members.patient_keys, self._first_rows(np.ones(len(listed), bool))
        marks = Marks(
            id_column=members.id_column,
            columns=members.columns,
            rows=tuple(
                RowSet(columns=names, hashes=hashes.store(ledger, each), count=len(each))
                for names, each in by_rows.items()
            ),
            held_out=held_out,
            traits={
                trait: hashes.store(ledger, self._of_trait(trait, ids[first][half[first]]))
                for trait, half in (self._traits if members.id_column else {}).items()
            },
        )
        return hashes.store(ledger, listed), marks

    def _matches(self, run: Run) -> Iterator[Match]:
        members, marks = self.members, run.facts.marks
        id_column, columns = (marks.id_column, marks.columns) if marks else columns_of(run)
        present = set(members.columns)
        may_have_ids = id_column is not None or columns is None
        for column in dict.fromkeys([members.id_column, *present & {id_column}]):
            if column is not None and may_have_ids:
                match = self._match(run.facts.cohort, members.ids, column)
                if not (marks and self._are_other_people(match, run, marks)):
                    yield match
        row_sets = marks.rows if marks else ()
        for row_set in row_sets:
            if present >= set(row_set.columns):
                match = self._match(row_set.hashes, members.row_keys, row_set.columns)
                # Without an id, nothing speaks against a single equal row.
                in_doubt = row_set == row_sets[0] and None in (id_column, members.id_column)
                if in_doubt or self._beyond_chance(match, row_set):
                    yield match
        if id_column is None and not (row_sets and present >= set(row_sets[0].columns)):
            same = columns if columns and present >= set(columns) else members.columns
            yield self._match(run.facts.cohort, members.whole_rows, same)

    def _listed(self) -> tuple[np.ndarray, hashes.Hashes]:
        members = self.members
        if members.id_column is None:
            return self._keyed(members.whole_rows, members.columns)
        return self._keyed(members.ids, members.id_column)

    def _key(
        self, keys_of: Callable[..., np.ndarray], columns: str | Sequence[str]
    ) -> tuple[np.ndarray, hashes.Hashes]:
        keys = keys_of(columns)
        return keys, hashes.hash_each(self._ledger.secret, keys)

    def _match(
        self, digest: str, keys_of: Callable[..., np.ndarray], columns: str | tuple[str, ...]
    ) -> Match:
        keys, hashed = self._keyed(keys_of, columns)
        return Match(hashes.held_by(self._ledger, digest, hashed), keys, hashed)

    def _beyond_chance(self, match: Match, row_set: RowSet) -> bool:
        matched, rows = int(match.rows.sum()), len(match.rows)
        if matched in (0, max(rows, row_set.count)):
            return matched > 0
        # Twice the estimate, and four standard errors of a Poisson count.
        most = 2 * self._chance(row_set.columns) * row_set.count / rows
        return matched > most + 4 * math.sqrt(most) + min(3, 100 * most)

    def _are_other_people(self, match: Match, run: Run, marks: Marks) -> bool:
        """Both cohorts number their patients, and neither sex nor age goes with the number."""
        rows = self._first_rows(match.rows)
        common = self._traits.keys() & marks.traits.keys()
        if not common or not len(rows):
            return False
        ids = match.keys[rows]
        numbers = [float(found[0]) if (found := re.search(r"\d+$", i)) else math.inf for i in ids]
        if np.median(numbers) > _RUNNING_NUMBERS * max(self.count, run.facts.patients):
            return False
        telling = False
        for trait in common:
            then = hashes.held_by(self._ledger, marks.traits[trait], self._of_trait(trait, ids))
            agreement, room = _agreement(then, self._traits[trait][rows])
            if agreement > _BY_CHANCE:
                return False
            telling |= room >= _ROOM_NEEDED[trait]
        return telling

    @cached_property
    def _traits(self) -> dict[str, np.ndarray]:
        return self.members.traits()

    def _of_trait(self, trait: str, ids: np.ndarray) -> hashes.Hashes:
        return hashes.hash_each(self._ledger.secret, (f"{trait}\n{key}" for key in ids))

    def _first_rows(self, chosen: np.ndarray) -> np.ndarray:
        rows = np.flatnonzero(chosen)
        return rows[np.unique(self.patients[rows], return_index=True)[1]]

    def _patients_of(self, rows: np.ndarray) -> np.ndarray:
        return np.bincount(self.patients[rows], minlength=self.count) > 0


def _agreement(a: np.ndarray, b: np.ndarray) -> tuple[float, float]:
    """|φ|·√n of two flags, and the most that it can reach both ways with their shares."""
    p, q = float(a.mean()), float(b.mean())
    error = math.sqrt(p * (1 - p) * q * (1 - q) / len(a))
    if not error:
        return 0, 0
    room = min(min(p, q) - p * q, p * q - max(p + q - 1, 0))
    return abs(float((a & b).mean()) - p * q) / error, room / error
