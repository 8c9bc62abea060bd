"""The gate: from one candidate's findings and a policy to pass, fail or inconclusive.

Invariants: a failed or missing finding never passes, and a worse finding never improves a verdict.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from gatekeeper.core.frozen import Frozen
from gatekeeper.core.measurement import Finding
from gatekeeper.core.policy import Policy

RuleVerdict = Literal["pass", "fail", "inconclusive"]


@dataclass(frozen=True)
class Rule:
    """A `ceiling` or `floor` passes only when its whole interval is on the right side of the
    limit. A `tripwire` passes unless its whole interval is above it."""

    name: str
    kind: Literal["privacy", "usefulness"]
    test: Literal["ceiling", "floor", "tripwire"]


RULES = (
    Rule("membership", "privacy", "ceiling"),
    Rule("top_ranked", "privacy", "tripwire"),
    Rule("outliers", "privacy", "tripwire"),
    Rule("copies", "privacy", "tripwire"),
    Rule("singling_out", "privacy", "ceiling"),
    Rule("linkability", "privacy", "ceiling"),
    Rule("inference", "privacy", "ceiling"),
    Rule("rare_values", "privacy", "ceiling"),
    Rule("lift_kept", "usefulness", "floor"),
    Rule("column_shapes", "usefulness", "floor"),
)


class Outcome(Frozen):
    """One rule's verdict on one candidate."""

    rule: str
    kind: Literal["privacy", "usefulness"]
    test: Literal["ceiling", "floor", "tripwire"]
    limit: float
    source: str
    verdict: RuleVerdict
    patients_needed: int | None = None  # about how many would settle an inconclusive rule


def limit_of(rule: Rule, policy: Policy) -> tuple[float, str]:
    """The rule's limit and where it comes from."""
    if rule.name == "rare_values":
        return 0, policy.privacy.smallest_cell.source
    entry = getattr(policy.privacy if rule.kind == "privacy" else policy.usefulness, rule.name)
    return entry.limit, entry.source


def judge(findings: Iterable[Finding], policy: Policy) -> tuple[Outcome, ...]:
    """One outcome for every rule, whether or not it has a finding."""
    by_rule = {finding.rule: finding for finding in findings}
    outcomes = []
    for rule in RULES:
        limit, source = limit_of(rule, policy)
        verdict = _verdict(rule, by_rule.get(rule.name), limit)
        outcomes.append(
            Outcome(
                rule=rule.name,
                kind=rule.kind,
                test=rule.test,
                limit=limit,
                source=source,
                verdict=verdict,
            )
        )
    return tuple(outcomes)


def overall(outcomes: Iterable[Outcome]) -> RuleVerdict:
    verdicts = {outcome.verdict for outcome in outcomes}
    if "fail" in verdicts:
        return "fail"
    return "pass" if verdicts == {"pass"} else "inconclusive"


def _verdict(rule: Rule, finding: Finding | None, limit: float) -> RuleVerdict:
    if not finding or finding.status != "measured":
        return "inconclusive"
    assert finding.lower is not None and finding.upper is not None
    if rule.test == "floor":
        within, beyond = finding.lower >= limit, finding.upper < limit
    else:
        within, beyond = finding.upper <= limit, finding.lower > limit
    if beyond:
        return "fail"
    return "pass" if within or rule.test == "tripwire" else "inconclusive"
