"""The questions that an officer asks of the ledger, and withdrawal."""

from collections.abc import Collection
from itertools import compress

from gatekeeper.core.errors import InputError
from gatekeeper.ledger import hashes
from gatekeeper.ledger.entries import Run
from gatekeeper.ledger.store import Ledger


def find(ledger: Ledger, run_id: str) -> Run:
    run = ledger.runs().get(run_id)
    if run is None:
        raise InputError(
            f"The ledger has no run {run_id}.", "`gatekeeper ledger list` shows the ids."
        )
    return run


def people_with(ledger: Ledger, patient_key: str) -> list[list[Run]]:
    """The runs that used this id, for training or as holdout: one list for each person who had it.

    A run without ids is included if it shares patients with one of them: it may hold this one.
    """
    hashed = hashes.hash_each(ledger.secret, [patient_key])
    runs = list(ledger.runs().values())
    people: list[list[Run]] = []
    for run in runs:
        if hashes.held_by(ledger, run.facts.cohort, hashed).any():
            same = [own for own in people if any(run.shares_with(other) != 0 for other in own)]
            people = [own for own in people if own not in same]
            people.append([*(other for own in same for other in own), run])
    unnamed = [run for run in runs if run.facts.marks and run.facts.marks.id_column is None]
    for own in people:
        own += [run for run in unnamed if any(run.shares_with(other) for other in own)]
    return [[run for run in runs if run in own] for own in people]


def among(ledger: Ledger, run: Run, patient_keys: Collection[str]) -> list[str]:
    """Those of the keys whose patients the run used."""
    held = hashes.held_by(ledger, run.facts.cohort, hashes.hash_each(ledger.secret, patient_keys))
    return list(compress(patient_keys, held))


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
