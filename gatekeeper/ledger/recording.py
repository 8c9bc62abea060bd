"""Entering a finished run."""

from pathlib import Path
from typing import TYPE_CHECKING

from gatekeeper.core.decision import reached_caps
from gatekeeper.core.errors import InputError
from gatekeeper.core.record import History, Record
from gatekeeper.ledger.entries import RunFacts
from gatekeeper.ledger.run_folders import file_facts
from gatekeeper.ledger.store import Ledger

if TYPE_CHECKING:
    from gatekeeper.ledger.recognition import Recognition


def enter(
    ledger: Ledger,
    record: Record,
    patients: "Recognition",
    folder: Path,
    inputs_digest: str,
    copy_sha256: str | None = None,
) -> None:
    """Entering the same run again changes nothing."""
    status, selected, policy = record.decision.status, record.decision.selected, record.policy
    digest = record.file.sha256 if record.file else None
    if known := ledger.runs().get(record.run_id):
        if (known.status, known.facts.file_sha256) != (status, digest) or known.signed:
            raise InputError(
                f"The ledger already has another outcome for the run {record.run_id}.",
                "Start a new run in another folder.",
            )
        return
    patients.update(ledger)
    reuse, reissued = record.reuse, record.basis == "reissue"
    parts = tuple(part.run_id for part in reuse.parts) if reuse else ()
    read = ~patients.read_by(parts)
    budget = record.candidate(selected).budget if selected and not reissued else None
    if selected:
        if any(ledger.runs()[part].status != "released" for part in set(parts) - {record.run_id}):
            raise InputError(
                "Meanwhile the file that this run builds on was withdrawn. Nothing was released.",
                "Run the command again.",
            )
        _require_account_unchanged(record, patients.history(None if reissued else read))
    analyses = record.usefulness.analyses if record.usefulness and reuse and reuse.figures else ()
    read |= bool(analyses)
    facts = RunFacts(
        status=status,
        folder=str(folder.resolve()),
        inputs_digest=inputs_digest,
        policy=policy.name,
        recipient=record.terms.recipient,
        purpose=record.terms.purpose,
        selected=selected,
        epsilon=budget.epsilon if budget else None,
        file_sha256=digest,
        file=file_facts(record),
        basis=record.basis,
        builds_on=reuse.builds_on if reuse else None,
        parts=parts if selected else (),
        copy_sha256=copy_sha256,
        analyses=tuple(result.key for result in analyses),
        expires=record.expires,
        signoff=policy.signoff,
        reasons=reasons_of(record),
        membership_limit=policy.privacy.membership.limit,
        release_cap=policy.caps.releases,
        **patients.store(ledger, record.run_id, read, record.cohort.split_by != "supplied"),
    )
    ledger.append("run", record.run_id, facts.model_dump(mode="json"))


def _require_account_unchanged(record: Record, now: History) -> None:
    """Another run may have been entered since this one read the ledger."""
    assert record.decision.selected
    selected, cap = record.candidate(record.decision.selected), record.policy.caps.epsilon
    overdrawn = selected.budget and cap is not None and now.epsilon + selected.budget.epsilon > cap
    if record.basis != "reissue" and (overdrawn or reached_caps(record.policy, now)):
        raise InputError(
            "Meanwhile another run has used up what the policy allows for these patients. "
            "Nothing was released.",
            "Run the command again for a signed report on that.",
        )
    unseen = {r.run_id for r in now.releases} - {r.run_id for r in record.history.releases}
    if unseen and selected.rehearsal:  # only then does its report pool them
        raise InputError(
            "Meanwhile another run has approved a file about these patients, which this run's "
            "bound on membership does not cover. Nothing was released.",
            "Run the command again. It reuses that file if it can, or judges the two together.",
        )


def reasons_of(record: Record) -> tuple[str, ...]:
    """Return a refusal's obstacles, and the rules that its nearest miss did not pass."""
    decision = record.decision
    nearest = decision.assessments.get(record.usefulness_of or "")
    missed = [o.rule for o in nearest.outcomes if o.verdict != "pass"] if nearest else []
    return () if decision.selected else (*decision.obstacles, *missed)
