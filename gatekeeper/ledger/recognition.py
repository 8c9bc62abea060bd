"""Today's patients as the ledger knows them: their earlier runs, and their side of the split."""

from collections.abc import Collection, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from gatekeeper.core.record import History
from gatekeeper.ledger import hashes, patients, snapshot
from gatekeeper.ledger.census import mixed
from gatekeeper.ledger.entries import Marks, Run, Snapshot
from gatekeeper.ledger.hashes import NOBODY
from gatekeeper.ledger.ids import Ids
from gatekeeper.ledger.members import Members
from gatekeeper.ledger.overlap import Overlap, Today, overlap
from gatekeeper.ledger.snapshot import Cells
from gatekeeper.ledger.store import Ledger


class Recognition:
    """Arrays that go in or out have one entry for each of `members.keys`."""

    def __init__(self, members: Members, ledger: Ledger) -> None:
        self.members, self._secret = members, ledger.secret
        self._ids = ids = Ids(members, ledger.secret)
        tables = []
        for name, (row_patients, hashed) in members.cells().items():
            order = np.argsort(ids.places[row_patients], kind="stable")
            cells = {column: values[order] for column, values in hashed.items()}
            tables.append(Cells.of(name, ids.places[row_patients][order], cells))
        self._today = Today(members, ids, tables)
        self.runs: dict[str, Run] = {}
        self.overlaps: dict[str, Overlap] = {}
        self._compared: dict[str, Overlap] = {}
        self._read_by: dict[str, np.ndarray] = {}
        self._persons = np.zeros(len(ids.listed), np.uint64)
        self.update(ledger)
        self.held_out = self._sides()

    def update(self, ledger: Ledger) -> None:
        """Take in what has been entered since. The split stays as it was first found."""
        self.runs = ledger.runs()
        for run in self.runs.values():
            if run.run_id not in self.overlaps:
                found = self.overlaps[run.run_id] = self._overlap(ledger, run)
                if found.known.any():
                    self._inherit(ledger, run, found)

    def read_by(self, run_ids: Collection[str]) -> np.ndarray:
        """Flag the patients whose record any of these runs has read."""
        read = np.zeros(len(self._persons), bool)
        for run_id in self._read_by.keys() & run_ids:
            read |= self._read_by[run_id]
        return read[self._ids.places]

    def changed_since(self, run_id: str) -> np.ndarray:
        """Flag the patients whom the run has read, and whose record is no longer as it was then."""
        found = self.overlaps[run_id]
        return (found.changed | ~found.known)[self._ids.places] & self.read_by([run_id])

    def history(self, among: np.ndarray | None = None) -> History:
        """Return what the earlier runs add up to for the patients, or for those flagged."""
        chosen = self._ids.places if among is None else self._ids.places[among]
        read_by = {run_id: read[chosen] for run_id, read in self._read_by.items()}
        unknown = sum(
            run.counts_as_release and run.facts.basis != "reissue"
            for run_id, run in self.runs.items()
            if run_id not in read_by and not self.overlaps[run_id].comparable
        )
        shared = {run_id: int(read.sum()) for run_id, read in read_by.items()}
        return patients.totals(self.runs, _groups(read_by, len(chosen))[0], shared, unknown)

    def store(self, ledger: Ledger, run_id: str, read: np.ndarray, split: bool) -> dict[str, Any]:
        """Put the patients into the ledger, and return the fields of the entry that name them."""
        ids, members = self._ids, self.members
        groups, numbers = _groups(self._read_by | {run_id: self._listed(read)}, len(ids.listed))
        persons = np.where(self._persons > 0, self._persons, new_persons(run_id, ids.listed))
        held_out = ids.listed[self._listed(self.held_out)]
        marks = Marks(
            id_column=members.id_column,
            columns=members.columns,
            held_out=hashes.store(ledger, held_out) if split else None,
            traits=ids.store_traits(ledger),
            snapshot=Snapshot(
                cells=snapshot.store(ledger, self._released),
                tables=tuple((table.name, tuple(table.columns)) for table in self._released),
                persons=snapshot.store_arrays(ledger, [persons, numbers]),
                identifiers=ids.store_identifiers(ledger),
            ),
        )
        return {
            "cohort": hashes.store(ledger, ids.listed),
            "patients": len(ids.listed),
            "patients_read": int(read.sum()),
            "marks": marks,
            "groups": groups,
            "shared": {
                other: min(int(flags.sum()), self.runs[other].patients_read)
                for other, flags in self._read_by.items()
            },
        }

    @cached_property
    def _released(self) -> list[Cells]:
        """Of a column that is not released, the ledger keeps nothing."""
        main, *children = self._today.tables
        kept = {name: main.columns[name] for name in self.members.released}
        return [Cells(main.name, kept, main.patients), *children]

    def _overlap(self, ledger: Ledger, run: Run) -> Overlap:
        """Runs on the very same export are compared once."""
        marks = run.facts.marks
        alike = marks.model_dump_json(exclude={"snapshot": {"persons"}}) if marks else run.run_id
        key = f"{run.facts.cohort} {alike}"
        if key not in self._compared:
            self._compared[key] = overlap(ledger, run, self._today)
        return self._compared[key]

    def _inherit(self, ledger: Ledger, run: Run, found: Overlap) -> None:
        """Take over what the run knew of its patients, which may come from other columns."""
        persons, numbers = persons_of(ledger, run)
        unnamed = (self._persons == 0) & (found.partners != NOBODY)
        self._persons[unnamed] = persons[found.partners[unnamed]]
        for reader, read in _readers(run, numbers[found.partners]):
            if (found.known & read).any():
                self._read_by[reader] = self._read_by.get(reader, False) | (found.known & read)

    def _sides(self) -> np.ndarray:
        """The first run that split a patient decides their side."""
        held_out = self.members.split(self._ids.keys, self._secret)
        for found in reversed(self.overlaps.values()):
            if found.held_out is not None:
                held_out = np.where(found.known, found.held_out, held_out)
        return held_out[self._ids.places]

    def _listed(self, flags: np.ndarray) -> np.ndarray:
        listed = np.zeros(len(self._persons), bool)
        listed[self._ids.places] = flags
        return listed


def persons_of(ledger: Ledger, run: Run) -> tuple[np.ndarray, np.ndarray]:
    """Return, for each place in a run's list, the patient's lasting number and their group."""
    if run.facts.marks and run.facts.marks.snapshot:
        persons, groups = snapshot.stored_arrays(ledger, run.facts.marks.snapshot.persons)
        return persons, groups
    listed = hashes.stored(ledger, run.facts.cohort)
    return new_persons(run.run_id, listed), np.zeros(len(listed), np.int32)


def new_persons(run_id: str, listed: hashes.Hashes) -> np.ndarray:
    return mixed(listed, int.from_bytes(run_id.encode()))


def _readers(run: Run, numbers: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    groups = run.facts.groups or ((run.run_id,),)
    for reader in dict.fromkeys(reader for group in groups for reader in group):
        yield reader, np.array([reader in group for group in groups])[numbers]


def _groups(read_by: dict[str, np.ndarray], size: int) -> tuple[list[tuple[str, ...]], np.ndarray]:
    """Return the distinct sets of runs that have read a patient, and each patient's."""
    keys = np.zeros(size, np.uint64)
    for place, read in enumerate(read_by.values()):
        keys += mixed(read, 2 * place)
    _, examples, numbers = np.unique(keys, return_index=True, return_inverse=True)
    groups = [tuple(run for run, read in read_by.items() if read[one]) for one in examples]
    return groups, numbers.astype(np.int32)
