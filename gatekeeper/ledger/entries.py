"""What the ledger holds, and what its entries add up to for each run."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any, Literal

from pydantic import Field

from gatekeeper.core.frozen import Frozen
from gatekeeper.core.record import RunStatus
from gatekeeper.core.reuse import Basis

Status = RunStatus | Literal["rejected", "withdrawn"]
_LEADS_TO: dict[str, Status] = {
    "release": "released",
    "rejection": "rejected",
    "withdrawal": "withdrawn",
}


@dataclass(frozen=True)
class Entry:
    number: int
    time: datetime
    kind: str  # run, signature, release, rejection, withdrawal, deferral, copy or purge
    run_id: str
    text: str  # its details as JSON, parsed only when they are needed

    @property
    def details(self) -> dict[str, Any]:
        return dict(json.loads(self.text))


class FileFacts(Frozen):
    """What a later run needs to know of a file, to judge the two together."""

    rows: int
    model: str
    membership_upper: float | None  # of this file alone, under the informed attack


class RowSet(Frozen):
    """The keyed hashes of a cohort's rows over some of its columns, as older entries have them."""

    columns: tuple[str, ...]
    hashes: str
    count: int


class Snapshot(Frozen):
    """A run's patients one by one, numbered by their place in its sorted list of hashes."""

    cells: str
    tables: tuple[tuple[str, tuple[str, ...]], ...]  # of `cells`, each with its columns
    persons: str  # for each patient, a number that stays under new pseudonyms, and their group
    identifiers: dict[str, str]  # by column: its sorted hashes, and the patient of each


class Marks(Frozen):
    """How to recognise a run's patients. Whatever is stored beside it is named by its digest."""

    id_column: str | None
    columns: tuple[str, ...]
    held_out: str | None  # None for an audit, whose split someone else made
    traits: dict[str, str]  # for `sex` and `age`, one half of the patients
    snapshot: Snapshot | None = None
    rows: tuple[RowSet, ...] = ()  # in place of a snapshot

    @property
    def digests(self) -> list[str]:
        named = [*(each.hashes for each in self.rows), self.held_out, *self.traits.values()]
        if snapshot := self.snapshot:
            named += [snapshot.cells, snapshot.persons, *snapshot.identifiers.values()]
        return [digest for digest in named if digest]


class RunFacts(Frozen):
    """The details of an entry of the kind `run`."""

    status: RunStatus
    folder: str
    inputs_digest: str
    cohort: str  # the digest of the set of its patients' keyed hashes
    patients: int
    policy: str
    recipient: str
    purpose: str
    selected: str | None = None
    epsilon: float | None = None
    file_sha256: str | None = None
    # The entries of gatekeeper 1.0 end here.
    file: FileFacts | None = None
    marks: Marks | None = None
    shared: dict[str, int] = Field(default_factory=dict)  # the patients in common, by earlier run
    # Entries without a snapshot end here. A group is the runs that have read the same patients.
    groups: tuple[tuple[str, ...], ...] = ()
    patients_read: int | None = None  # of an extension, the newcomers
    basis: Basis = "new"
    builds_on: str | None = None
    parts: tuple[str, ...] = ()  # the runs that made its file's rows, oldest first
    copy_sha256: str | None = None  # of its record, in the site's copy
    analyses: tuple[str, ...] = ()  # those whose real estimates a reissue printed
    expires: date | None = None
    signoff: tuple[str, ...] = ()
    reasons: tuple[str, ...] = ()  # of a refusal: its obstacles, and the rules that were missed
    membership_limit: float | None = None
    release_cap: int | None = None


class Deferral(Frozen):
    """The details of an entry of the kind `deferral`, which has no run of its own."""

    folder: str
    policy: str
    recipient: str
    purpose: str
    builds_on: str
    newcomers: int
    patients_needed: int  # beyond those; 0 while that run awaits sign-off


class Run(Frozen):
    run_id: str
    time: datetime
    status: Status  # now; `facts` has the one at sealing
    facts: RunFacts
    signed: tuple[str, ...] = ()

    @property
    def counts_as_release(self) -> bool:
        """A file that awaits sign-off may leave at any time, and a withdrawn one has left."""
        return self.status in ("released", "awaiting_signoff", "withdrawn")

    @property
    def parts(self) -> tuple[str, ...]:
        return self.facts.parts or (self.run_id,)

    @property
    def patients_read(self) -> int:
        read = self.facts.patients_read
        return self.facts.patients if read is None else read

    @property
    def groups(self) -> tuple[tuple[str, ...], ...]:
        """An older entry has only counts. Taking them for the same patients can only overstate."""
        return self.facts.groups or ((*self.facts.shared, self.run_id),)

    def shares_with(self, other: "Run") -> int | None:
        """The patients in common with another run, if the later of the two noted them."""
        if self.run_id == other.run_id or not (self.facts.marks or other.facts.marks):
            return None
        return self.facts.shared.get(other.run_id) or other.facts.shared.get(self.run_id, 0)


def runs(entries: Iterable[Entry], before: Mapping[str, Run]) -> dict[str, Run]:
    """Return every run by its id, oldest first, given those of the entries before these."""
    found = dict(before)
    for entry in entries:
        run = found.get(entry.run_id)
        if entry.kind == "run":
            facts = RunFacts.model_validate_json(entry.text)
            run = Run(run_id=entry.run_id, time=entry.time, status=facts.status, facts=facts)
        elif run is None:
            continue
        elif entry.kind == "signature":
            run = run.model_copy(update={"signed": (*run.signed, entry.details["role"])})
        elif entry.kind == "copy":
            run = run.model_copy(update={"facts": run.facts.model_copy(update=entry.details)})
        elif entry.kind in _LEADS_TO:
            run = run.model_copy(update={"status": _LEADS_TO[entry.kind]})
        found[entry.run_id] = run
    return found
