"""What the ledger holds, and what its entries add up to for each run."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any, Literal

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
