"""What the ledger holds, and what its entries add up to for each run."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from gatekeeper.core.frozen import Frozen
from gatekeeper.core.record import RunStatus

Status = RunStatus | Literal["rejected", "withdrawn"]
_LEADS_TO: dict[str, Status] = {
    "release": "released",
    "rejection": "rejected",
    "withdrawal": "withdrawn",
}


class Entry(Frozen):
    number: int
    time: datetime
    kind: str  # run, signature, release, rejection, withdrawal, or a note such as purge
    run_id: str
    details: dict[str, Any]


class FileFacts(Frozen):
    """What a later run needs to know of a file, to judge the two together."""

    rows: int
    model: str
    membership_upper: float | None  # of this file alone, under the informed attack


class RowSet(Frozen):
    """The keyed hashes of a cohort's rows, taken over some of its columns."""

    columns: tuple[str, ...]
    hashes: str
    count: int


class Marks(Frozen):
    """How to recognise a run's patients. A set of keyed hashes is named by its digest."""

    id_column: str | None
    columns: tuple[str, ...]
    rows: tuple[RowSet, ...]
    held_out: str | None  # None for an audit, whose split someone else made
    traits: dict[str, str]  # for `sex` and `age`, one half of the patients

    @property
    def digests(self) -> list[str]:
        named = [*(each.hashes for each in self.rows), self.held_out, *self.traits.values()]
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

    def shares_with(self, other: "Run") -> int | None:
        """The patients in common with another run, if the later of the two noted them."""
        if self.run_id == other.run_id or not (self.facts.marks or other.facts.marks):
            return None
        return self.facts.shared.get(other.run_id) or other.facts.shared.get(self.run_id, 0)


def runs(entries: Iterable[Entry]) -> dict[str, Run]:
    """Every run by its id, oldest first."""
    found: dict[str, Run] = {}
    for entry in entries:
        run = found.get(entry.run_id)
        if entry.kind == "run":
            facts = RunFacts.model_validate(entry.details)
            run = Run(run_id=entry.run_id, time=entry.time, status=facts.status, facts=facts)
        elif run is None:
            continue
        elif entry.kind == "signature":
            run = run.model_copy(update={"signed": (*run.signed, entry.details["role"])})
        elif entry.kind in _LEADS_TO:
            run = run.model_copy(update={"status": _LEADS_TO[entry.kind]})
        found[entry.run_id] = run
    return found
