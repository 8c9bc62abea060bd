"""The cut of a record that may leave the hospital.

Whatever can hold a figure is rebuilt by `_only`, so a field added to the record stays in the
hospital until it is named here. Rounding never changes a verdict: the cut replays as the whole.
"""

import math
from collections.abc import Iterable
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Decimal
from typing import TypeVar

from gatekeeper.core import pooling
from gatekeeper.core import record as r
from gatekeeper.core import usefulness as u
from gatekeeper.core.frozen import Frozen
from gatekeeper.core.gate import Outcome, judge
from gatekeeper.core.measurement import Finding, Measurement
from gatekeeper.core.policy import Policy
from gatekeeper.core.rehearsal import Rehearsal
from gatekeeper.core.reuse import Reuse
from gatekeeper.core.rules import rule_named

DECIMALS = 2
Value = TypeVar("Value", bound=Frozen)


def cut(record: r.Record) -> r.Record:
    """The selected candidate's evidence, without what would help someone who attacks the file."""
    if record.usefulness and record.reuse and (record.reuse.retested or record.reuse.parts[1:]):
        # Hundreds of figures about a few newcomers, or with each reissue, would tell who they are.
        record = record.model_copy(update={"usefulness": record.usefulness.without_real_figures()})
    policy, decision, selected = record.policy, record.decision, record.decision.selected
    cell = policy.privacy.smallest_cell.limit
    usefulness = record.usefulness if selected and record.usefulness_of == selected else None
    if usefulness:
        usefulness = _usefulness(usefulness, record.cohort.train_rows, cell)
        usefulness = usefulness.within(_figures_afforded(record))
    return _only(
        record,
        "version kind run_id created expires language hospital trial terms policy unasked effort "
        "candidates_tried alpha file files codebook versions",
        edition="shareable",
        request=None,
        seed=None,
        cohort=_cohort(record.cohort, cell),
        history=_history(record.history, cell),
        reuse=record.reuse and _reuse(record.reuse, policy),
        baseline=_measurements(record.baseline) if selected else (),
        control=record.control and _control(record.control, policy),
        candidates=tuple(_candidate(c, policy) for c in record.candidates if c.name == selected),
        ranking=_only(
            record.ranking, "method cause screening_metrics", order=(selected,) if selected else ()
        ),
        decision=_only(
            decision,
            "status selected obstacles",
            assessments={selected: decision.assessments[selected]} if selected else {},
            control=tuple(o.model_copy(update={"patients_needed": None}) for o in decision.control),
        ),
        usefulness=usefulness,
        usefulness_of=selected if usefulness else None,
    )


def _only(whole: Value, kept: str, **changed: object) -> Value:
    """Return a value with the `kept` fields as they are, the `changed` ones, and no others."""
    return type(whole)(**{name: getattr(whole, name) for name in kept.split()}, **changed)


def at_most(count: int, cell: int) -> int:
    """A count raised to the next multiple of the smallest cell."""
    return math.ceil(count / cell) * cell


def about(count: int, cell: int) -> int:
    """A size to two digits, so that two reports cannot be subtracted to find a few patients."""
    step = max(10 ** len(str(cell - 1)), 10 ** (len(str(count)) - 2))
    return max(round(count / step), 1) * step if count else 0


def _figures_afforded(record: r.Record) -> int:
    """Return how many real figures take half of what the file leaves of the limit on membership."""
    findings = record.candidate(str(record.decision.selected)).findings
    bounds = [finding.upper or 1 for finding in findings if finding.rule == "membership"]
    left = pooling.headroom(record.policy.privacy.membership.limit, bounds)
    return pooling.figures_for(pooling.scaled(left, 0.5), record.cohort.train_patients)


def _cohort(cohort: r.CohortFacts, cell: int) -> r.CohortFacts:
    sizes = ("rows", "patients", "train_rows", "train_patients", "holdout_rows", "holdout_patients")
    return _only(
        cohort,
        "split_by target task clinical_rules public_facts rule_forms simulated",
        **{size: about(getattr(cohort, size), cell) for size in sizes},
        opted_out=cohort.opted_out and at_most(cohort.opted_out, cell),
        columns=tuple(
            _only(
                column,
                "name type role coarsened",
                pooled_categories=at_most(column.pooled_categories, cell),
                changed_cells=at_most(column.changed_cells, cell),
            )
            for column in cohort.columns
        ),
        tables=tuple(
            _only(
                table,
                "name owner repeats time constant after until history_rules",
                rows=about(table.rows, cell),
            )
            for table in cohort.tables
        ),
    )


def _history(history: r.History, cell: int) -> r.History:
    """Without run or recipient: they would say which files to pool, and whom to ask for them."""
    releases = tuple(
        _only(
            release,
            "date policy epsilon withdrawn basis",
            run_id="",
            recipient="",
            shared_patients=at_most(release.shared_patients, cell),
        )
        for release in history.releases
    )
    return _only(history, "unknown release_count attempts epsilon", releases=releases)


def _reuse(reuse: Reuse, policy: Policy) -> Reuse:
    cell = policy.privacy.smallest_cell.limit
    parts = tuple(
        _only(
            part,
            "date rows synthetic model epsilon error_factor",
            run_id="",
            patients=about(part.patients, cell),
            members=about(part.members, cell),
            changed=at_most(part.changed, cell),
            findings=_findings(part.findings, policy),
        )
        for part in reuse.parts
    )
    return _only(
        reuse,
        "basis retested figures",
        builds_on="",
        parts=parts,
        departed=at_most(reuse.departed, cell),
        opted_out=at_most(reuse.opted_out, cell),
    )


def _control(control: r.Control, policy: Policy) -> r.Control:
    runs = control.histories
    return _only(
        control,
        "leak",
        share=_rounded(control.share),
        findings=_findings(control.findings, policy),
        histories=runs and _only(runs, "marked", finding=_findings((runs.finding,), policy)[0]),
    )


def _candidate(candidate: r.Candidate, policy: Policy) -> r.Candidate:
    final = candidate.final
    return _only(
        candidate,
        "name model title in_study rung budget stage rows rule_breaks effort rows_asked "
        "provisional figures",
        changed_cells=at_most(candidate.changed_cells, policy.privacy.smallest_cell.limit),
        measurements=_measurements(candidate.measurements),
        findings=_findings(candidate.findings, policy),
        final=final and _only(final, "figures", findings=_findings(final.findings, policy)),
        rehearsal=candidate.rehearsal and _rehearsal(candidate.rehearsal),
    )


def _rehearsal(rehearsal: Rehearsal) -> Rehearsal:
    upper = rehearsal.worst_off_upper
    return _only(
        rehearsal,
        "references rehearsals rules contradicted pooled attacked_with printed lift_over_parts "
        "remade",
        worst_off=_rounded(rehearsal.worst_off),
        worst_off_upper=upper and math.ceil(100 * upper) / 100,
        together=_rounded(rehearsal.together),
    )


def _measurements(measurements: Iterable[Measurement]) -> tuple[Measurement, ...]:
    return tuple(
        _only(
            m,
            "metric family status",
            value=_rounded(m.value),
            score=_rounded(m.score),
            sampled_rows=m.sampled_rows and about(m.sampled_rows, 2),
        )
        for m in measurements
    )


def _findings(findings: tuple[Finding, ...], policy: Policy) -> tuple[Finding, ...]:
    outcomes = {outcome.rule: outcome for outcome in judge(findings, policy)}
    cell = policy.privacy.smallest_cell.limit
    return tuple(_finding(f, outcomes[f.rule], cell) for f in findings if f.rule in outcomes)


def _finding(finding: Finding, outcome: Outcome, cell: int) -> Finding:
    if finding.lower is None or finding.value is None or finding.upper is None:
        return Finding(rule=finding.rule, status=finding.status)
    unit = rule_named(finding.rule).unit
    if unit == "count":  # against a limit of none
        lower, upper = min(finding.lower, 1), float(at_most(math.ceil(finding.upper), cell))
        value = upper
    else:
        # The second decimal of a ratio of a few exposed patients would give the counts away.
        decimals = 1 if unit == "ratio" else DECIMALS
        lower = _on_its_side(finding.lower, ROUND_FLOOR, decimals, outcome)
        upper = _on_its_side(finding.upper, ROUND_CEILING, decimals, outcome)
        value = min(
            max(_on_its_side(finding.value, ROUND_HALF_EVEN, decimals, outcome), lower), upper
        )
    figures = {"lower": lower, "value": value, "upper": upper}
    sampled = finding.sampled_rows and about(finding.sampled_rows, cell)
    return _only(finding, "rule status detection_limit", **figures, sampled_rows=sampled)


def _on_its_side(bound: float, rounding: str, decimals: int, outcome: Outcome) -> float:
    """The coarsest rounding that stays on its side of the limit and, for an alarm, of no leak."""

    def within(x: float) -> tuple[bool, bool]:
        no_leak = outcome.test == "tripwire" and x <= rule_named(outcome.rule).ideal
        return x >= outcome.limit if outcome.test == "floor" else x <= outcome.limit, no_leak

    coarse, *finer = (
        float(Decimal(repr(bound)).scaleb(places).to_integral_value(rounding).scaleb(-places))
        for places in range(decimals, 10)
    )
    limit = [outcome.limit] if min(coarse, bound) <= outcome.limit <= max(coarse, bound) else []
    return next(x for x in (coarse, *limit, *finer, bound) if within(x) == within(bound))


def _usefulness(found: u.Usefulness, rows: int, cell: int) -> u.Usefulness:
    pairs = found.associations
    return _only(
        found,
        "implausible row_counts carry_over table_relations unkept_rules battery error_factor",
        task=_scores(found.task),
        detection_auc=_rounded(found.detection_auc),
        subgroups=tuple(
            _only(g, "column label", patients=about(g.patients, cell), scores=_scores(g.scores))
            for g in found.subgroups
            if g.patients >= cell
        ),
        effects=tuple(
            _only(
                effect,
                "column level same_sign",
                real=_estimate(effect.real),
                synthetic=_estimate(effect.synthetic),
                overlap=_rounded(effect.overlap),
            )
            for effect in found.effects
        ),
        distributions=tuple(
            _only(
                spread,
                "column categories edges real_moments synthetic_moments",
                real=_all_rounded(spread.real),
                synthetic=_all_rounded(spread.synthetic),
                real_missing=_rounded(spread.real_missing),
                synthetic_missing=_rounded(spread.synthetic_missing),
            )
            for spread in found.distributions
            if not any(0 < round(s * rows) < cell for s in (*spread.real, spread.real_missing or 0))
        ),
        associations=pairs
        and u.Associations(
            columns=pairs.columns,
            real=tuple(map(_all_rounded, pairs.real)),
            synthetic=tuple(map(_all_rounded, pairs.synthetic)),
        ),
        analyses=tuple(
            _only(
                result,
                "kind formula ratio required visits outcomes exposure adjust event "
                "levels_withheld error_factor",
                contrasts=tuple(map(_contrast, result.contrasts)),
            )
            for result in found.analyses
        ),
    )


def _contrast(contrast: u.Contrast) -> u.Contrast:
    """To the second digit of the real interval's width, whatever the unit of the exposure."""
    decimals = u.decimals_for(contrast.real.upper - contrast.real.lower)
    return _only(
        contrast,
        "term time level reference",
        real=_estimate(contrast.real, decimals),
        synthetic=contrast.synthetic and _estimate(contrast.synthetic, decimals),
    )


def _scores(scores: Iterable[u.TaskScore]) -> tuple[u.TaskScore, ...]:
    return tuple(
        u.TaskScore(measure=s.measure, real=round(s.real, 3), synthetic=round(s.synthetic, 3))
        for s in scores
    )


def _estimate(estimate: u.Estimate, decimals: int = DECIMALS) -> u.Estimate:
    figures = (estimate.lower, estimate.value, estimate.upper)
    lower, value, upper = (round(figure, decimals) for figure in figures)
    return u.Estimate(lower=lower, value=value, upper=upper)


def _all_rounded(figures: Iterable[float]) -> tuple[float, ...]:
    return tuple(round(figure, DECIMALS) for figure in figures)


def _rounded(figure: float | None) -> float | None:
    return None if figure is None else round(figure, DECIMALS)
