"""The questions that an officer asks of the ledger, and withdrawal."""

from collections.abc import Iterable

from gatekeeper.core.errors import InputError
from gatekeeper.ledger.entries import Run
from gatekeeper.ledger.patients import hash_patients, overlaps
from gatekeeper.ledger.store import Ledger


def find(ledger: Ledger, run_id: str) -> Run:
    run = ledger.runs().get(run_id)
    if run is None:
        raise InputError(
            f"The ledger has no run {run_id}.", "`gatekeeper ledger list` shows the ids."
        )
    return run


def runs_with(ledger: Ledger, patient_keys: Iterable[str]) -> list[Run]:
    """Every run, oldest first, that used any of these patients for training or as holdout."""
    hashes = hash_patients(ledger.secret, patient_keys)
    used = {run.run_id for runs, _ in overlaps(ledger, hashes) for run in runs}
    return [run for run in ledger.runs().values() if run.run_id in used]


def withdraw(ledger: Ledger, run_id: str, reason: str, account: str) -> Run:
    run = find(ledger, run_id)
    if not reason.strip():
        raise InputError("A withdrawal needs a reason.", "Give one with --reason.")
    if run.status != "released":
        awaiting = run.status == "awaiting_signoff"
        raise InputError(
            f"The run {run_id} is {run.status.replace('_', ' ')}, so no release can be withdrawn.",
            "`gatekeeper reject` stops it." if awaiting else "Check the id.",
        )
    ledger.append("withdrawal", run_id, {"reason": reason.strip(), "account": account})
    return find(ledger, run_id)
