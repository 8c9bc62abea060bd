"""The gate: from one candidate's findings and a policy to pass, fail or inconclusive.

Invariants: a finding that is missing, failed or not applicable never passes, and a worse finding
never improves a verdict.
"""

from collections.abc import Iterable
from typing import Literal

from gatekeeper.core.frozen import Frozen
from gatekeeper.core.measurement import Finding
from gatekeeper.core.policy import Policy
from gatekeeper.core.power import round_up
from gatekeeper.core.rules import EVERY_RULE, Kind, Rule, RuleSet, Test

RuleVerdict = Literal["pass", "fail", "inconclusive"]
_SEVERITY: tuple[RuleVerdict, ...] = ("pass", "inconclusive", "fail")
# An estimate that sits on its limit is settled by no cohort that a hospital could gather.
_MOST_GROWTH = 100


class Outcome(Frozen):
    """One rule's verdict on one candidate."""

    rule: str
    kind: Kind
    test: Test
    limit: float
    source: str
    verdict: RuleVerdict
    patients_needed: int | None = None  # about how many would settle an inconclusive rule


def judge(
    findings: Iterable[Finding], policy: Policy, rules: RuleSet = EVERY_RULE
) -> tuple[Outcome, ...]:
    """One outcome for every rule, whether or not it has a finding. Of several, the worst counts."""
    given = tuple(findings)
    outcomes = []
    for rule in rules.rules:
        found: list[Finding | None] = [finding for finding in given if finding.rule == rule.name]
        each = [_outcome(rule, finding, policy, rules.version) for finding in found or [None]]
        outcomes.append(max(each, key=lambda outcome: _SEVERITY.index(outcome.verdict)))
    return tuple(outcomes)


def overall(outcomes: Iterable[Outcome]) -> RuleVerdict:
    verdicts = {outcome.verdict for outcome in outcomes}
    if "fail" in verdicts:
        return "fail"
    return "pass" if verdicts == {"pass"} else "inconclusive"


def _outcome(rule: Rule, finding: Finding | None, policy: Policy, version: int) -> Outcome:
    stated = policy.limit_of(rule)
    limit = stated.limit
    verdict = _verdict(rule, finding, limit, version)
    # An alarm looks at a fixed number of patients, so a larger cohort would not narrow it.
    undecided = finding if verdict == "inconclusive" and rule.test != "tripwire" else None
    return Outcome(
        rule=rule.name,
        kind=rule.kind,
        test=rule.test,
        limit=limit,
        source=stated.source,
        verdict=verdict,
        patients_needed=_patients_needed(undecided, limit) if undecided else None,
    )


def _verdict(rule: Rule, finding: Finding | None, limit: float, version: int) -> RuleVerdict:
    if not finding or finding.status != "measured":
        return "inconclusive"
    assert finding.lower is not None and finding.value is not None and finding.upper is not None
    if rule.test == "floor":
        within, beyond = finding.lower >= limit, finding.upper < limit
    else:
        within, beyond = finding.upper <= limit, finding.lower > limit
    if beyond:
        return "fail"
    if rule.test == "tripwire":
        within = version < 3 or finding.value <= limit or finding.lower <= rule.ideal
    return "pass" if within else "inconclusive"


def _patients_needed(finding: Finding, limit: float) -> int | None:
    """The size at which the bound clears the limit, if the estimate stays where it is.

    An interval narrows with the square root of the number of patients.
    """
    if finding.value is None or not finding.patients:
        return None
    bound = finding.upper if finding.value < limit else finding.lower
    assert bound is not None
    reach, distance = abs(bound - finding.value), abs(limit - finding.value)
    if reach**2 >= _MOST_GROWTH * distance**2:
        return None
    return round_up(finding.patients * (reach / distance) ** 2 + 1)
