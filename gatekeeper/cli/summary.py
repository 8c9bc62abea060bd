"""A finished run, for a person and for a script."""

import shlex
from pathlib import Path
from typing import Any

from gatekeeper.cli.advice import advise, why_deferred
from gatekeeper.cli.reply import Reply
from gatekeeper.core.advice import circumstances_of
from gatekeeper.core.record import Candidate, Record
from gatekeeper.pipeline.reuse.extension import Deferred
from gatekeeper.pipeline.run import Run
from gatekeeper.selection.next_step import nearest_miss

_OBSTACLES = {
    "control_not_caught": "The gate missed a leak that was planted to test it, so nothing can "
    "pass. This happens with very few patients, or where many of them look alike.",
    "no_holdout": "Without a holdout, a leak cannot be told from what is true of all patients. "
    "Pass --holdout with real patients that the generator never saw.",
    "cohort_too_small": "The cohort is too small for this policy to be shown to hold.",
    "release_cap": "Some of these patients are already in as many releases as the policy allows.",
    "attempt_cap": "Some of these patients have been in as many runs as the policy allows.",
    "epsilon_cap": "A release would take some patients past the policy's cap on ε.",
    "earlier_releases": "Earlier releases of these patients are the cause: a file that is safe by "
    "itself tells too much together with them. Ask for the patients and columns of an approved "
    "file, without --fresh, or for other patients. `gatekeeper ledger list` shows the releases.",
}
_BARS = {
    "dp_required": "the policy requires differential privacy",
    "epsilon_cap": "over the cap on ε",
    "clinical_rules": "breaks clinical rules",
}


def summarise(run: Run | Deferred, site: Path) -> Reply:
    if isinstance(run, Deferred):
        return _deferred(run)
    return Reply(document(run), _text(run, site), 3 if run.status in ("refused", "rejected") else 0)


def _deferred(run: Deferred) -> Reply:
    said = f"Deferred: {why_deferred(run.builds_on, run.newcomers, run.patients_needed)} " + (
        "To send that file as it is, ask for its own patients only."
        if run.patients_needed
        else "Run this again once it is approved or rejected."
    )
    keys = {"status", "builds_on", "newcomers", "patients_needed", "unchanged"}
    nothing = dict.fromkeys(("selected", "run_id", "report", "file", "rows"))
    empty: dict[str, Any] = {key: [] for key in ("candidates", "files", "signoff", "obstacles")}
    facts = {key: getattr(run, key) for key in sorted(keys)} | nothing | empty
    basis = "extension" if run.newcomers else "reissue"
    return Reply(facts | {"basis": basis, "folder": str(run.folder), "advice": [said]}, said)


def document(run: Run) -> dict[str, Any]:
    record, decision = run.record, run.record.decision
    return {
        "status": run.status,
        "basis": record.basis,
        "builds_on": record.reuse.builds_on if record.reuse else None,
        "rows": record.file.rows if record.file else None,
        "selected": decision.selected,
        "ranking": record.ranking.model_dump(include={"method", "reason"}, exclude_none=True),
        "candidates": [
            {
                "name": candidate.name,
                "verdict": decision.assessments[candidate.name].verdict,
                "reason": _reason(record, candidate) or None,
            }
            for candidate in _best_first(record)
        ],
        "run_id": record.run_id,
        "folder": str(run.folder),
        "report": str(run.report),
        "file": str(run.file) if run.file else None,
        "files": [str(run.file.with_name(f.name)) for f in record.data_files] if run.file else [],
        "unchanged": run.unchanged,
        "signoff": list(record.policy.signoff),
        "obstacles": list(decision.obstacles),
        "patients_needed": decision.patients_needed,
        "advice": _advice(record),
    }


def _text(run: Run, site: Path) -> str:
    record, decision = run.record, run.record.decision
    lines = ["These inputs have been run before, so nothing was done.\n"] if run.unchanged else []
    width = max((len(candidate.name) for candidate in record.candidates), default=0)
    for candidate in _best_first(record):
        verdict = decision.assessments[candidate.name].verdict.replace("_", " ")
        lines.append(
            f"  {candidate.name:<{width}}  {verdict:<12}  {_reason(record, candidate)}".rstrip()
        )
    if len(record.candidates) > 1:
        by = "the first principal component" if record.ranking.method == "pc1" else "all metrics"
        lines.append(f"\nRanked by {by}. {record.ranking.reason or ''}".rstrip())
    if record.reuse:
        lines.append(f"\nThis is the {record.basis} of the run {record.reuse.builds_on}.")
    policy = record.policy.name
    if run.status == "refused":
        lines += [f"\nRefused: nothing may be released under the policy {policy}."]
        lines += [f"  - {advice}" for advice in _advice(record)]
    elif run.status == "awaiting_signoff":
        lines += [f"\n{decision.selected} passed the policy {policy}, and is waiting for sign-off:"]
        approve = shlex.join(["gatekeeper", "approve", str(run.folder), "--site", str(site)])
        key = "" if record.trial else " --key YOUR_KEY"
        lines += [f"  {approve} --role {role}{key}" for role in record.policy.signoff]
    else:
        lines += [
            f"\nReleased: {decision.selected} passed the policy {policy}.",
            *(f"  File:                 {path}" for path in document(run)["files"]),
            f"  Report to send along: {run.folder / 'release' / 'report.pdf'}",
        ]
    return "\n".join([*lines, f"  Dossier to keep:      {run.report}"])


def _best_first(record: Record) -> list[Candidate]:
    place = {name: index for index, name in enumerate(record.ranking.order)}
    return sorted(record.candidates, key=lambda c: (place.get(c.name, len(place)), c.name))


def _reason(record: Record, candidate: Candidate) -> str:
    found = record.decision.assessments[candidate.name]
    if found.verdict == "not_assessed":
        return "a candidate ranked above it passed"
    rules = [o.rule for o in found.outcomes if o.verdict == found.verdict != "pass"]
    rules += [f"{m.metric} failed" for m in candidate.measurements if m.status == "failed"]
    rules += [_BARS[found.barred]] if found.barred else []
    return candidate.error or ", ".join(rules)


def _advice(record: Record) -> list[str]:
    decision = record.decision
    if decision.selected:
        return []
    advice = [_OBSTACLES[obstacle] for obstacle in decision.obstacles]
    if decision.patients_needed:
        advice.append(
            f"It has {record.cohort.patients:,} patients; about {decision.patients_needed:,} "
            "are needed."
        )
    nearest = nearest_miss(record.candidates, decision.assessments)
    if nearest and "no_holdout" not in decision.obstacles:
        candidate = record.candidate(nearest)
        findings = {finding.rule: finding for finding in candidate.findings}
        for outcome in decision.assessments[nearest].outcomes:
            finding = findings.get(outcome.rule)
            if said := advise(outcome, finding, circumstances_of(record, candidate, finding)):
                advice.append(f"{nearest}, {outcome.rule}: {said}")
    return advice
