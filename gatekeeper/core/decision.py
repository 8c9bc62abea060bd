"""The decision: one pure function of measurements and policy, which `verify` replays."""

from collections.abc import Iterable, Sequence

from gatekeeper.core.gate import Outcome, judge, overall
from gatekeeper.core.policy import Policy
from gatekeeper.core.pooling import bound_so_far
from gatekeeper.core.record import (
    Assessment,
    Candidate,
    Control,
    Decision,
    History,
    Obstacle,
    Record,
    RunStatus,
    Verdict,
)
from gatekeeper.core.rules import EVERY_RULE, RuleSet, rule_set


def decide(
    candidates: Sequence[Candidate],
    order: Sequence[str],
    control: Control | None,
    policy: Policy,
    history: History,
    *,
    rules: RuleSet = EVERY_RULE,
    has_holdout: bool = True,
    patients_needed: int | None = None,
) -> Decision:
    """Select the first candidate in `order` that passes, unless an obstacle stands in the way.

    `patients_needed` is given for a cohort that is likely too small. It explains a refusal, and
    never causes one.
    """
    assessments = {
        candidate.name: assess(candidate, policy, history, rules)
        for candidate in sorted(candidates, key=lambda candidate: candidate.name)
    }
    control_outcomes = _measured(judge(control.findings, policy, rules), control) if control else ()
    obstacles = list(reached_caps(policy, history))
    if not has_holdout:
        obstacles.append("no_holdout")
    elif not is_caught(control, policy, rules):
        if assessments:
            obstacles.append("control_not_caught")
        # A gate that missed the planted leak has not shown that anything passes.
        assessments = {
            name: found.model_copy(update={"verdict": "inconclusive"})
            if found.verdict == "pass"
            else found
            for name, found in assessments.items()
        }

    passed = [n for n in order if n in assessments and assessments[n].verdict == "pass"]
    selected = passed[0] if passed and not obstacles else None
    status: RunStatus = "awaiting_signoff" if policy.signoff else "released"
    if selected is None:
        status = "refused"
        if patients_needed:
            obstacles.append("cohort_too_small")
        if any(found.barred == "epsilon_cap" for found in assessments.values()):
            obstacles.append("epsilon_cap")
        if any(_fails_only_pooled(candidate, policy) for candidate in candidates):
            obstacles.append("earlier_releases")
    return Decision(
        status=status,
        selected=selected,
        assessments=assessments,
        control=control_outcomes,
        obstacles=tuple(dict.fromkeys(obstacles)),
        patients_needed=None if selected else patients_needed,
    )


def is_caught(control: Control | None, policy: Policy, rules: RuleSet = EVERY_RULE) -> bool:
    """Whether the planted records fail a privacy rule, and the planted histories too."""
    if control is None:
        return False
    leaks = [control.findings, *([(control.histories.finding,)] if control.histories else [])]
    return all(
        any(o.kind == "privacy" and o.verdict == "fail" for o in judge(findings, policy, rules))
        for findings in leaks
    )


def reached_caps(policy: Policy, history: History) -> tuple[Obstacle, ...]:
    """The caps that forbid any further run on these patients."""
    reached: list[Obstacle] = []
    if policy.caps.releases is not None and history.release_count >= policy.caps.releases:
        reached.append("release_cap")
    if policy.caps.attempts is not None and history.attempts >= policy.caps.attempts:
        reached.append("attempt_cap")
    if history.releases and bound_so_far(history) >= policy.privacy.membership.limit:
        reached.append("earlier_releases")
    return tuple(reached)


def _fails_only_pooled(candidate: Candidate, policy: Policy) -> bool:
    """Whether it keeps the limit on membership by itself, and misses it with earlier releases."""
    rehearsal, limit = candidate.rehearsal, policy.privacy.membership.limit
    pooled = next((f for f in candidate.findings if f.rule == "membership"), None)
    if not (rehearsal and rehearsal.alone_value and rehearsal.alone_upper):
        return False
    if not (pooled and pooled.value and pooled.upper):
        return False
    return rehearsal.alone_upper <= limit < pooled.upper or (
        rehearsal.alone_value <= limit < pooled.value
    )


def assess(
    candidate: Candidate, policy: Policy, history: History, rules: RuleSet = EVERY_RULE
) -> Assessment:
    """One candidate's verdict. Only a full audit in which nothing crashed can give a pass."""
    if candidate.stage == "crashed":
        return Assessment(verdict="error")
    outcomes = judge(candidate.findings, policy, rules)
    if candidate.stage == "screened":
        outcomes = _measured(outcomes, candidate)
    verdict: Verdict = overall(outcomes)
    if verdict == "pass":
        if candidate.error or any(m.status == "failed" for m in candidate.measurements):
            verdict = "inconclusive"
        elif candidate.stage == "screened" or candidate.provisional:
            verdict = "not_assessed"

    cap, budget = policy.caps.epsilon, candidate.budget
    if budget is None and policy.differential_privacy.required:
        return Assessment(verdict="fail", outcomes=outcomes, barred="dp_required")
    if budget is not None and cap is not None and history.epsilon + budget.epsilon > cap:
        return Assessment(verdict="fail", outcomes=outcomes, barred="epsilon_cap")
    if candidate.rule_breaks:
        return Assessment(verdict="fail", outcomes=outcomes, barred="clinical_rules")
    return Assessment(verdict=verdict, outcomes=outcomes)


def replay(record: Record) -> list[str]:
    """Where the recorded decision differs from the one that its own measurements give."""
    recorded, rules = record.decision, rule_set(record.version, record.unasked)
    replayed = decide(
        record.candidates,
        record.ranking.order,
        record.control,
        record.policy,
        History() if record.basis == "reissue" else record.history,  # it adds to no cap
        rules=rules,
        has_holdout=record.cohort.holdout_rows > 0,
    )
    differences = []
    if (replayed.status, replayed.selected) != (recorded.status, recorded.selected):
        differences.append(
            f"The record says {recorded.status} ({recorded.selected or 'no candidate'}), but its "
            f"measurements give {replayed.status} ({replayed.selected or 'no candidate'})."
        )
    for name in sorted(replayed.assessments.keys() | recorded.assessments.keys()):
        if _essence(replayed.assessments.get(name)) != _essence(recorded.assessments.get(name)):
            differences.append(f"The verdicts on {name} do not follow from its measurements.")
    if record.reuse and record.file and record.reuse.misses(record.policy, rules):
        differences.append("The file's earlier rows do not meet the record's policy.")
    if (record.file is None) != (replayed.selected is None):
        differences.append("The record names a file exactly when it should not.")
    if record.files and record.files[0] != record.file:
        differences.append("The record's list of files does not begin with its main file.")
    return differences


def _essence(assessment: Assessment | None) -> object:
    return assessment and (
        assessment.verdict,
        [(outcome.rule, outcome.limit, outcome.verdict) for outcome in assessment.outcomes],
    )


def _measured(outcomes: Iterable[Outcome], holder: Candidate | Control) -> tuple[Outcome, ...]:
    tried = {finding.rule for finding in holder.findings}
    return tuple(outcome for outcome in outcomes if outcome.rule in tried)
