"""Which patient of today's cohort is which patient of an earlier run's snapshot."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gatekeeper.ledger.alignment import Aligner, Columns, once
from gatekeeper.ledger.census import BEYOND_CHANCE, Census, combined, exceeds, mixed, twin_rate
from gatekeeper.ledger.hashes import NOBODY
from gatekeeper.ledger.snapshot import Cells

_FOLDS = 3  # a record that has changed is looked for without each third of its columns


@dataclass(frozen=True, eq=False)
class Rows:
    """Some columns of one side, and each row's patient."""

    columns: list[np.ndarray]
    patients: np.ndarray


@dataclass(frozen=True, eq=False)
class Link:
    """One of our tables and one of theirs, with the columns that they have in common."""

    aligner: Aligner
    columns: Columns

    def rows(self, names: Sequence[str]) -> tuple[Rows, Rows]:
        ours, theirs = self.aligner.ours, self.aligner.theirs
        return (
            Rows(ours.take(names), ours.patients),
            Rows(theirs.take([self.columns[name] for name in names]), theirs.patients),
        )

    def with_names(self) -> Columns:
        """Add the columns of one name whose values no longer agree."""
        taken = set(self.columns.values())
        return {a: b for a, b in self.aligner.by_name.items() if b not in taken} | self.columns


class Pairing:
    """`partners` has, for each of our patients, their number in the earlier run, or NOBODY.

    `by_id` is the same as far as equal ids say. Nobody is paired twice, and the rows have the
    first word, since a new pseudonym may be another patient's old one.
    """

    def __init__(self, ours: Sequence[Cells], theirs: Sequence[Cells], by_id: np.ndarray) -> None:
        self._ours, self._theirs, self._by_id = ours, theirs, by_id
        self._sizes = len(by_id), int(theirs[0].patients.max()) + 1
        self.partners = np.full(len(by_id), NOBODY)
        self._main = Aligner(ours[0], theirs[0])
        self._agreeing, self._telling = self._main.agreeing(*self._rows_by_id())
        self.links = list(self._find_links())

    @cached_property
    def ids_agree(self) -> bool:
        """Whether the values bear out that equal ids are the same patients."""
        linked = sum(len(link.columns) for link in self.links if link.aligner is self._main)
        named = (self._by_id != NOBODY).sum()
        mostly_equal = self._rows_agree and 2 * self._same_id_and_record.sum() > named
        return mostly_equal or (bool(self._telling) and 2 * len(self._agreeing) >= linked)

    @cached_property
    def tells_patients_apart(self) -> bool:
        """Whether a patient in common would have been noticed."""
        return bool(self.links) and _census(*self._records).tells_rows_apart

    def pair_on_evidence(self) -> None:
        """Pair the patients of whom the values show that they are the same."""
        if self._rows_agree or self.ids_agree:
            self._take(*self._with_ids(self._same_id_and_record))
            self._pair(*self._records, ties=True)
        if self.ids_agree:
            self.pair_equal_ids()
        self._pair_changed_records()

    def pair_equal_ids(self) -> None:
        self._take(*self._with_ids(self._by_id != NOBODY))

    def pair_equal_records(self) -> None:
        """Pair them even if chance explains them, where the tables have all columns in common."""
        if sum(len(k.columns) for k in self.links) == sum(len(t.columns) for t in self._theirs):
            self._pair(*self._records, ties=True, in_doubt=True)

    def _pair_changed_records(self) -> None:
        """Pair those who are left by single rows, or by parts of one."""
        for link in self.links:
            names = sorted(link.columns)
            folds = range(_FOLDS if len(names) >= _FOLDS else 0)
            parts = ([n for i, n in enumerate(names) if i % _FOLDS != fold] for fold in folds)
            for part in (names, *parts):
                self._pair(*link.rows(part), ties=False)
        for link in self.links:
            if link.aligner is self._main:
                self._pair(*link.rows(list(link.columns)), ties=True)

    def changed(self, released: Collection[str]) -> np.ndarray:
        """Flag the paired patients whose record differs in a column that both sides release."""
        links = []
        for link in self.links:
            columns = link.with_names()
            if link.aligner.ours is self._ours[0]:
                columns = {our: their for our, their in columns.items() if our in released}
            links.append(Link(link.aligner, columns))
        return (self.partners != NOBODY) & ~_equal(self._records_in(links), self.partners)

    @cached_property
    def _records(self) -> tuple[Rows, Rows]:
        return self._records_in(self.links)

    def _records_in(self, links: Sequence[Link]) -> tuple[Rows, Rows]:
        """Return one row a patient. A table with several rows a patient becomes one column."""
        sides = tuple(Rows([np.zeros(size, np.uint8)], np.arange(size)) for size in self._sizes)
        for link in (link for link in links if link.columns):
            repeats = link.aligner.ours.repeats or link.aligner.theirs.repeats
            for side, rows in zip(sides, link.rows(list(link.columns)), strict=True):
                for column in [mixed(combined(rows.columns))] if repeats else rows.columns:
                    side.columns.append(np.zeros(len(side.patients), column.dtype))
                    np.add.at(side.columns[-1], rows.patients, column)
        return sides[0], sides[1]

    @cached_property
    def _rows_agree(self) -> bool:
        return bool(self.links) and _beyond_chance(_census(*self._records), *self._records)

    @cached_property
    def _same_id_and_record(self) -> np.ndarray:
        return (self._by_id != NOBODY) & _equal(self._records, self._by_id)

    def _find_links(self) -> Iterator[Link]:
        """Link each of our tables to one of theirs by its rows or, failing that, by its names."""
        left, mains = list(self._theirs), (self._ours[0], self._theirs[0])
        for table in self._ours:
            aligners = [
                self._main if (table, other) == mains else Aligner(table, other)
                for other in sorted(left, key=lambda other: other.name != table.name)
            ]
            links = (Link(aligner, self._aligned(aligner)) for aligner in aligners)
            named = (Link(a, a.by_name_and_values) for a in aligners if a.theirs.name == table.name)
            if link := next((k for tried in (links, named) for k in tried if k.columns), None):
                left.remove(link.aligner.theirs)
                yield link

    def _aligned(self, aligner: Aligner) -> Columns:
        by_id = self._agreeing if aligner is self._main and self._telling else {}
        fewest = min(len(aligner.ours.columns), len(aligner.theirs.columns))
        if len(by_id) == fewest:
            return by_id
        return max(by_id, aligner.by_rows(), key=len)

    def _rows_by_id(self) -> tuple[np.ndarray, np.ndarray]:
        """Return a row of the main table on each side, for the patients with equal ids."""
        ours, theirs = self._with_ids(self._by_id != NOBODY)
        first = (np.unique(t[0].patients, return_index=True)[1] for t in (self._ours, self._theirs))
        return next(first)[ours], next(first)[theirs]

    def _with_ids(self, flagged: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.flatnonzero(flagged), self._by_id[flagged]

    def _free(self) -> tuple[np.ndarray, np.ndarray]:
        theirs = np.ones(self._sizes[1], bool)
        theirs[self.partners[self.partners != NOBODY]] = False
        return self.partners == NOBODY, theirs

    def _pair(self, ours: Rows, theirs: Rows, *, ties: bool, in_doubt: bool = False) -> None:
        """Pair the free patients who have equal rows, if there are more than chance gives."""
        frees, keys, patients = self._free(), [], []
        if not all(free.any() for free in frees):
            return
        for side, free in zip((ours, theirs), frees, strict=True):
            rows = np.flatnonzero(free[side.patients])
            key = combined([column[rows] for column in side.columns])
            kept = np.sort(once(key, side.patients[rows]))
            keys.append(key[kept])
            patients.append(side.patients[rows][kept])
        census = Census(*keys)
        if in_doubt or _beyond_chance(census, ours, theirs):
            a, b = census.pairs(ties)
            pairs, votes = np.unique(
                patients[0][a].astype(np.int64) * self._sizes[1] + patients[1][b],
                return_counts=True,
            )
            self._take(*np.divmod(pairs[np.argsort(-votes, kind="stable")], self._sizes[1]))

    def _take(self, ours: np.ndarray, theirs: np.ndarray) -> None:
        """Accept those pairs that are each free patient's first."""
        our_free, their_free = self._free()
        free = our_free[ours] & their_free[theirs]
        ours, theirs = ours[free], theirs[free]
        first = np.intersect1d(*(np.unique(side, return_index=True)[1] for side in (ours, theirs)))
        self.partners[ours[first]] = theirs[first]


def _census(ours: Rows, theirs: Rows) -> Census:
    return Census(combined(ours.columns), combined(theirs.columns))


def _equal(records: tuple[Rows, Rows], partners: np.ndarray) -> np.ndarray:
    return combined(records[0].columns) == combined(records[1].columns)[partners]


def _beyond_chance(census: Census, ours: Rows, theirs: Rows) -> bool:
    """Many matches show in the census. A few count where twins are far too rare to explain them."""
    if census.evidence >= BEYOND_CHANCE or not census.matches:
        return census.matches > 0
    rate = max(twin_rate(ours.columns), twin_rate(theirs.columns))
    return exceeds(census.matches, rate * len(census.ours) * len(census.theirs))
