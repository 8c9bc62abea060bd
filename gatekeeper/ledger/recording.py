"""Entering a finished run."""

from collections.abc import Sequence
from pathlib import Path

from gatekeeper.core.decision import reached_caps
from gatekeeper.core.errors import InputError
from gatekeeper.core.record import Record
from gatekeeper.ledger.entries import RunFacts
from gatekeeper.ledger.members import Members, as_members
from gatekeeper.ledger.patients import totals
from gatekeeper.ledger.recognition import Recogniser
from gatekeeper.ledger.run_folders import file_facts
from gatekeeper.ledger.store import Ledger


def enter(
    ledger: Ledger,
    record: Record,
    patients: Members | Sequence[str],
    folder: Path,
    inputs_digest: str,
) -> None:
    """Entering the same run again changes nothing."""
    status, selected = record.decision.status, record.decision.selected
    digest = record.file.sha256 if record.file else None
    if known := ledger.runs().get(record.run_id):
        if (known.status, known.facts.file_sha256) != (status, digest) or known.signed:
            raise InputError(
                f"The ledger already has another outcome for the run {record.run_id}.",
                "Start a new run in another folder.",
            )
        return
    recogniser = Recogniser(ledger, as_members(patients))
    shared = recogniser.shared()
    budget = record.candidate(selected).budget if selected else None
    if selected:
        # Another run may have used up a cap since this one read the ledger.
        now, cap = totals(shared), record.policy.caps.epsilon
        if reached_caps(record.policy, now) or (
            budget and cap is not None and now.epsilon + budget.epsilon > cap
        ):
            raise InputError(
                "Meanwhile another run has used up what the policy allows for these patients. "
                "Nothing was released.",
                "Run the command again for a signed report on that.",
            )
        unseen = {r.run_id for r in now.releases} - {r.run_id for r in record.history.releases}
        if unseen and record.candidate(selected).rehearsal:  # only then does its report pool them
            raise InputError(
                "Meanwhile another run has approved a file about these patients, which this run's "
                "bound on membership does not cover. Nothing was released.",
                "Run the command again. It resumes, and judges the two files together.",
            )
    cohort, marks = recogniser.store()
    facts = RunFacts(
        status=status,
        folder=str(folder.resolve()),
        inputs_digest=inputs_digest,
        cohort=cohort,
        patients=recogniser.count,
        policy=record.policy.name,
        recipient=record.terms.recipient,
        purpose=record.terms.purpose,
        selected=selected,
        epsilon=budget.epsilon if budget else None,
        file_sha256=digest,
        file=file_facts(record),
        marks=marks,
        shared={run.run_id: int(held.sum()) for run, held in shared},
    )
    ledger.append("run", record.run_id, facts.model_dump(mode="json"))
