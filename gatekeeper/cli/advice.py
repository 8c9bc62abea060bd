"""What to tell someone whose request has to wait, or whose file did not pass a rule."""

from gatekeeper.core.advice import advice_on
from gatekeeper.core.gate import Outcome
from gatekeeper.core.measurement import Finding
from gatekeeper.core.rules import Circumstances, rule_named

_FIGURES = {"number": "{:.3f}", "share": "{:.1%}", "ratio": "{:.1f}×", "count": "{:,.0f}"}


def why_deferred(builds_on: str | None, newcomers: int | None, patients_needed: int) -> str:
    if not patients_needed:
        return f"the file of the run {builds_on} can serve, once it has its sign-off."
    return (
        f"{newcomers:,} new patients are too few to extend the approved file of the run "
        f"{builds_on}. {patients_needed:,} more are needed."
    )


def advise(
    outcome: Outcome, finding: Finding | None, circumstances: Circumstances | None = None
) -> str:
    """A few sentences for the command line. Empty for a rule that passed."""
    if outcome.verdict == "pass":
        return ""
    if finding is None or finding.status != "measured":
        reason = f": {finding.reason.rstrip('.')}" if finding and finding.reason else ""
        return f"This rule was not measured{reason}. What is not measured cannot pass."
    sentences = [_size(outcome, finding)]
    if finding.reason:
        return f"{sentences[0]} {finding.reason}"
    advice = advice_on(outcome, circumstances or Circumstances())
    if advice.remedies_only:
        return " ".join([*sentences, *advice.remedies])
    if finding.drivers:
        sentences.append(f"Driven by: {', '.join(finding.drivers)}.")
    if outcome.verdict == "inconclusive":
        sentences.append(
            f"About {outcome.patients_needed:,} patients would settle it."
            if outcome.patients_needed
            else "That is too close to the limit for more patients to settle it."
        )
    return " ".join([*sentences, rule_named(outcome.rule).advice, *advice.remedies])


def _size(outcome: Outcome, finding: Finding) -> str:
    assert finding.value is not None
    rule = rule_named(outcome.rule)
    figure = _FIGURES[rule.unit].format
    measured = f"{rule.measure} Found: {figure(finding.value)}"
    if finding.lower != finding.upper:
        measured += f" (between {figure(finding.lower)} and {figure(finding.upper)})"
    side, bar = ("below", "floor") if outcome.test == "floor" else ("above", "limit")
    limit = f"the {bar} of {figure(outcome.limit)}"
    if outcome.verdict == "inconclusive":
        return f"{measured}, which could be on either side of {limit}."
    return f"{measured}, which is {figure(abs(finding.value - outcome.limit))} {side} {limit}."
