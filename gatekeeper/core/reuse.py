"""What a record says of an approved file that goes out again, as it is or with rows added."""

import math
from datetime import date
from typing import Literal

from gatekeeper.core.frozen import Frozen
from gatekeeper.core.gate import judge
from gatekeeper.core.measurement import Finding
from gatekeeper.core.policy import Policy
from gatekeeper.core.rules import RuleSet

# A new file, an approved one once more, or an approved one with rows for new patients added.
Basis = Literal["new", "reissue", "extension"]
MOST_BORROWED = 2000  # released patients, whom an extension's model learns from too


class Part(Frozen):
    """The rows that one run made, and what the gate found in them then."""

    run_id: str
    date: date
    rows: int  # of the main file
    synthetic: int  # patients in those rows
    patients: int
    members: int  # of those, the ones that the model learnt from
    changed: int = 0  # patients whose record is no longer as it was
    model: str
    epsilon: float | None = None
    error_factor: float = 1  # of its undeclared estimates
    findings: tuple[Finding, ...]

    @property
    def membership(self) -> Finding:
        return next(finding for finding in self.findings if finding.rule == "membership")

    def misses(self, policy: Policy, rules: RuleSet) -> list[str]:
        """Return what this policy would hold against the part. No privacy rule may be left out."""
        found = {finding.rule for finding in self.findings}
        missed = [
            outcome.rule
            for outcome in judge(self.findings, policy, rules)
            if outcome.verdict != "pass" and (outcome.kind == "privacy" or outcome.rule in found)
        ]
        dp = policy.differential_privacy
        if dp.required and (self.epsilon is None or self.epsilon > max(dp.epsilons)):
            missed.append("differential_privacy")
        return missed


class Reuse(Frozen):
    basis: Literal["reissue", "extension"]
    builds_on: str
    parts: tuple[Part, ...]  # in the file's order; an approved extension's own comes last
    departed: int = 0  # patients behind the file who are no longer in the cohort
    opted_out: int = 0  # further ones, who have opted out since
    retested: bool = False  # its usefulness was measured anew, for other columns or another target
    figures: int = 0  # real estimates that no earlier report has printed

    @property
    def members(self) -> int:
        return sum(part.members for part in self.parts)

    def misses(self, policy: Policy, rules: RuleSet) -> list[str]:
        missed = [rule for part in self.parts for rule in part.misses(policy, rules)]
        if self.opted_out and not policy.reuse.after_opt_out:
            missed.append("reuse.after_opt_out")
        return list(dict.fromkeys(missed))


def lift_over_parts(earlier: Finding, added: Finding, patients: int) -> Finding:
    """Return the predictive value that the whole file keeps: its parts' mean, by their patients.

    The parts' errors are independent. The added part counts for no more than all of its lift. Where
    its real rows predict too little to tell, it may keep anything down to nothing.
    """
    assert earlier.value is not None and earlier.lower is not None and earlier.upper is not None
    assert earlier.patients
    own, below, above = earlier.value, earlier.value, 0.0
    if added.value is not None and added.lower is not None and added.upper is not None:
        own = min(added.value, 1)
        below, above = max(own - added.lower, 0), min(added.upper - own, 1)
    share = patients / (patients + earlier.patients)
    value = (1 - share) * earlier.value + share * own
    return Finding(
        rule=added.rule,
        value=value,
        lower=value - math.hypot((1 - share) * (earlier.value - earlier.lower), share * below),
        upper=value + math.hypot((1 - share) * (earlier.upper - earlier.value), share * above),
        patients=patients + earlier.patients,
    )
