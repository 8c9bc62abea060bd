"""The record, arranged as the pages read it. Nothing is decided here."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from gatekeeper.core.advice import Advice, advice_on, circumstances_of
from gatekeeper.core.gate import Outcome, judge
from gatekeeper.core.measurement import Finding
from gatekeeper.core.policy import Policy
from gatekeeper.core.record import Candidate, Record
from gatekeeper.core.rules import RULES, rule_named
from gatekeeper.core.usefulness import Distribution
from gatekeeper.report.language import Formats
from gatekeeper.selection.next_step import nearest_miss

MOST_PLOTS = 48
_LITTLE = 0.2  # of the way from no leak to a complete one: all that the shipped policies allow
_VERDICTS = ("pass", "not_assessed", "inconclusive", "fail", "error")


@dataclass(frozen=True)
class RuleResult:
    """One rule on one table: the verdict, the evidence, and its figures as they are printed."""

    outcome: Outcome
    finding: Finding | None
    # pass, fail, inconclusive, unmeasured or crashed. An alarm that passes is quiet or, where its
    # estimate lies above its level, unsure.
    state: str
    limit: str
    value: str = ""
    lower: str = ""
    upper: str = ""
    excess: str = ""  # how far the bound that counts lies beyond the limit

    @property
    def rule(self) -> str:
        return self.outcome.rule

    @property
    def reason(self) -> str:
        return (self.finding and self.finding.reason) or ""

    @property
    def in_percent(self) -> bool:
        return rule_named(self.rule).unit == "share"

    @property
    def shows_a_leak(self) -> bool:
        """Whether the interval excludes what a file that leaks nothing would measure."""
        lower = self.finding.lower if self.finding else None
        return lower is not None and lower > rule_named(self.rule).ideal

    @property
    def may_be_large(self) -> bool:
        """Whether the bound is too high for the rule's reassuring words, as under a lax policy."""
        upper, ideal = self.finding.upper if self.finding else None, rule_named(self.rule).ideal
        is_bounded = (self.outcome.kind, self.outcome.test) == ("privacy", "ceiling")
        return is_bounded and upper is not None and upper > ideal + _LITTLE * (1 - ideal)

    @property
    def met(self) -> bool:
        return self.outcome.verdict == "pass"


def readings(
    outcomes: Iterable[Outcome], findings: Iterable[Finding], policy: Policy, formats: Formats
) -> list[RuleResult]:
    """Return each outcome with its finding. Of several, that is the one that gave the verdict.

    An older record's alarm can have passed on a finding that today's rules leave undecided.
    """
    behind = {
        (outcome.rule, outcome.verdict): finding
        for finding in findings
        for outcome in judge([finding], policy)
        if outcome.rule == finding.rule
    }
    return [
        _reading(o, behind.get((o.rule, o.verdict), behind.get((o.rule, "inconclusive"))), formats)
        for o in outcomes
    ]


def _reading(outcome: Outcome, finding: Finding | None, formats: Formats) -> RuleResult:
    unit, limit = rule_named(outcome.rule).unit, outcome.limit
    least = 0 if unit in ("count", "ratio") else 2
    stated = _figure(unit, limit, _decimals([limit], least), formats)
    if not finding or finding.lower is None or finding.value is None or finding.upper is None:
        crashed = finding and finding.status == "failed"
        return RuleResult(outcome, finding, "crashed" if crashed else "unmeasured", stated)

    figures = (finding.value, finding.lower, finding.upper)
    decimals = 0 if unit == "count" else 1 if unit == "ratio" else 2
    if unit != "ratio":
        decimals = min(_decimals(figures, decimals), 3)
    # A bound of 0.6004 must not be printed as its limit of 0.600.
    while decimals < 6 and any(x != limit and abs(x - limit) < 0.5 / 10**decimals for x in figures):
        decimals += 1
    bound = finding.upper if outcome.test == "ceiling" else finding.lower
    value, lower, upper = (_figure(unit, x, decimals, formats) for x in figures)
    excess = abs(bound - limit)
    state: str = outcome.verdict
    if outcome.test == "tripwire" and outcome.verdict == "pass":
        state = "unsure" if finding.value > limit else "quiet"
    return RuleResult(
        outcome,
        finding,
        state,
        stated,
        value,
        lower,
        upper,
        formats.number(100 * excess, max(decimals - 2, 0))
        if unit == "share"
        else formats.number(excess, decimals),
    )


def _decimals(figures: Iterable[float], least: int) -> int:
    """The fewest decimals that print the figures exactly, so rounded ones do not look precise."""
    return max(next((d for d in range(least, 6) if round(x, d) == x), 6) for x in figures)


def _figure(unit: str, figure: float, decimals: int, formats: Formats) -> str:
    if unit == "share":
        return formats.percent(figure, max(decimals - 2, 0))
    return formats.number(figure, decimals) + ("×" if unit == "ratio" else "")


def advice_for(record: Record, candidate: Candidate, result: RuleResult) -> Advice:
    return advice_on(result.outcome, circumstances_of(record, candidate, result.finding))


def subject(record: Record) -> Candidate | None:
    """The candidate that the report is about: the selected one, else the nearest miss."""
    nearest = nearest_miss(record.candidates, record.decision.assessments)
    named = record.decision.selected or record.usefulness_of or nearest
    return record.candidate(named) if named else None


def in_order(record: Record) -> list[Candidate]:
    """The selected candidate, then the others by verdict, by rules failed and by rank."""
    order = record.ranking.order

    def standing(candidate: Candidate) -> tuple[bool, int, int, int, str]:
        name, assessment = candidate.name, record.decision.assessments[candidate.name]
        return (
            name != record.decision.selected,
            _VERDICTS.index(assessment.verdict),
            sum(outcome.verdict == "fail" for outcome in assessment.outcomes),
            order.index(name) if name in order else len(order),
            name,
        )

    return sorted(record.candidates, key=standing)


def briefly_trained(record: Record) -> list[Candidate]:
    """Return the candidates that lost the race, or were trained at the lowest effort."""
    return [
        candidate
        for candidate in record.candidates
        if candidate.effort and (candidate.effort == "quick" or candidate.effort != record.effort)
    ]


def briefly_drawn(record: Record) -> list[Candidate]:
    """Return the candidates that lost the race before they drew a file of the full size."""
    full = max((candidate.rows or 0 for candidate in record.candidates), default=0)
    return [c for c in record.candidates if c.rows and not c.rows_asked and 2 * c.rows < full]


def misses(record: Record) -> dict[str, int]:
    """For each rule that any candidate missed, how many did."""
    missed = [
        outcome.rule
        for assessment in record.decision.assessments.values()
        for outcome in assessment.outcomes
        if outcome.verdict != "pass"
    ]
    return {rule.name: missed.count(rule.name) for rule in RULES if rule.name in missed}


def plotted(spreads: Sequence[Distribution]) -> list[Distribution]:
    """In the table's order. Of a wide table, the columns that are reproduced worst."""

    def distance(spread: Distribution) -> float:
        return sum(abs(a - b) for a, b in zip(spread.real, spread.synthetic, strict=True))

    worst = {spread.column for spread in sorted(spreads, key=distance)[-MOST_PLOTS:]}
    return [spread for spread in spreads if spread.column in worst]


def worded(spread: Distribution, record: Record) -> Distribution:
    """Put the codebook's label before each code that has one, such as an OMOP concept's name."""
    labels = _labels(record, lambda name: name == spread.column or f": {name}, " in spread.column)
    categories = tuple(labels.get(code, code) for code in spread.categories)
    return spread.model_copy(update={"categories": categories})


def titled(column: str, record: Record) -> str:
    """Name the concept that a history's summary is about."""

    def named(found: re.Match[str]) -> str:
        return _labels(record, lambda name: name.endswith("_concept_id")).get(found[0], found[0])

    return re.sub(r"(?<=: )\d+(?=[ ,])", named, column, count=1)


def _labels(record: Record, wanted: Callable[[str], bool]) -> dict[str, str]:
    resources = record.codebook.package.resources if record.codebook else ()
    return {
        str(code.value): f"{code.label} ({code.value})"
        for resource in resources
        for field in resource.table_schema.fields
        if wanted(field.name)
        for code in field.categories or field.value_labels or ()
        if code.label and not code.source_code
    }
