"""The cut of a record that may leave the hospital.

Whatever can hold a figure is rebuilt field by field, so a field added to the record stays in the
hospital until it is named here. Rounding never changes a verdict: the cut replays as the whole.
"""

import math
from collections.abc import Iterable
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Decimal

from gatekeeper.core import pooling
from gatekeeper.core import record as r
from gatekeeper.core import usefulness as u
from gatekeeper.core.gate import Outcome, judge
from gatekeeper.core.measurement import Finding, Measurement
from gatekeeper.core.policy import Policy
from gatekeeper.core.rehearsal import Rehearsal
from gatekeeper.core.reuse import Part, Reuse
from gatekeeper.core.rules import rule_named

DECIMALS = 2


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
    return r.Record(
        version=record.version,
        edition="shareable",
        kind=record.kind,
        run_id=record.run_id,
        created=record.created,
        expires=record.expires,
        language=record.language,
        hospital=record.hospital,
        trial=record.trial,
        terms=record.terms,
        request=None,
        policy=policy,
        unasked=record.unasked,
        effort=record.effort,
        seed=None,
        cohort=_cohort(record.cohort, cell),
        history=_history(record.history, cell),
        reuse=record.reuse and _reuse(record.reuse, policy),
        candidates_tried=record.candidates_tried,
        alpha=record.alpha,
        baseline=_measurements(record.baseline) if selected else (),
        control=_control(record.control, policy) if record.control else None,
        candidates=tuple(_candidate(c, policy) for c in record.candidates if c.name == selected),
        ranking=r.Ranking(
            method=record.ranking.method,
            cause=record.ranking.cause,
            screening_metrics=record.ranking.screening_metrics,
            order=(selected,) if selected else (),
        ),
        decision=r.Decision(
            status=decision.status,
            selected=selected,
            assessments={selected: decision.assessments[selected]} if selected else {},
            control=tuple(o.model_copy(update={"patients_needed": None}) for o in decision.control),
            obstacles=decision.obstacles,
        ),
        usefulness=usefulness,
        usefulness_of=selected if usefulness else None,
        file=record.file,
        files=record.files,
        codebook=record.codebook,
        versions=record.versions,
    )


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
    return pooling.figures_for(pooling.half_of(left), record.cohort.train_patients)


def _cohort(cohort: r.CohortFacts, cell: int) -> r.CohortFacts:
    return r.CohortFacts(
        rows=about(cohort.rows, cell),
        patients=about(cohort.patients, cell),
        opted_out=None if cohort.opted_out is None else at_most(cohort.opted_out, cell),
        train_rows=about(cohort.train_rows, cell),
        train_patients=about(cohort.train_patients, cell),
        holdout_rows=about(cohort.holdout_rows, cell),
        holdout_patients=about(cohort.holdout_patients, cell),
        split_by=cohort.split_by,
        target=cohort.target,
        task=cohort.task,
        columns=tuple(
            r.ColumnTreatment(
                name=column.name,
                type=column.type,
                role=column.role,
                coarsened=column.coarsened,
                pooled_categories=at_most(column.pooled_categories, cell),
                changed_cells=at_most(column.changed_cells, cell),
            )
            for column in cohort.columns
        ),
        tables=tuple(
            r.TableFacts(
                rows=about(table.rows, cell),
                history_rules=table.history_rules,
                **table.model_dump(
                    include={"name", "owner", "repeats", "time", "constant", "after", "until"}
                ),
            )
            for table in cohort.tables
        ),
        clinical_rules=cohort.clinical_rules,
        public_facts=cohort.public_facts,
        rule_forms=cohort.rule_forms,
        simulated=cohort.simulated,
    )


def _history(history: r.History, cell: int) -> r.History:
    """Without run or recipient: they would say which files to pool, and whom to ask for them."""
    return r.History(
        releases=tuple(
            r.EarlierRelease(
                run_id="",
                recipient="",
                date=release.date,
                policy=release.policy,
                shared_patients=at_most(release.shared_patients, cell),
                epsilon=release.epsilon,
                withdrawn=release.withdrawn,
                basis=release.basis,
            )
            for release in history.releases
        ),
        unknown=history.unknown,
        release_count=history.release_count,
        attempts=history.attempts,
        epsilon=history.epsilon,
    )


def _reuse(reuse: Reuse, policy: Policy) -> Reuse:
    cell = policy.privacy.smallest_cell.limit
    parts = (
        Part(
            run_id="",
            date=part.date,
            rows=part.rows,
            synthetic=part.synthetic,
            patients=about(part.patients, cell),
            members=about(part.members, cell),
            changed=at_most(part.changed, cell),
            model=part.model,
            epsilon=part.epsilon,
            findings=_findings(part.findings, policy),
        )
        for part in reuse.parts
    )
    return Reuse(
        basis=reuse.basis,
        builds_on="",
        parts=tuple(parts),
        departed=at_most(reuse.departed, cell),
        opted_out=at_most(reuse.opted_out, cell),
        retested=reuse.retested,
        figures=reuse.figures,
    )


def _control(control: r.Control, policy: Policy) -> r.Control:
    findings = _findings(control.findings, policy)
    runs = control.histories and r.PlantedRuns(
        marked=control.histories.marked, finding=_findings((control.histories.finding,), policy)[0]
    )
    share = round(control.share, DECIMALS)
    return r.Control(leak=control.leak, share=share, findings=findings, histories=runs)


def _candidate(candidate: r.Candidate, policy: Policy) -> r.Candidate:
    return r.Candidate(
        name=candidate.name,
        model=candidate.model,
        title=candidate.title,
        in_study=candidate.in_study,
        rung=candidate.rung,
        budget=candidate.budget,
        stage=candidate.stage,
        rows=candidate.rows,
        rule_breaks=candidate.rule_breaks,
        changed_cells=at_most(candidate.changed_cells, policy.privacy.smallest_cell.limit),
        measurements=_measurements(candidate.measurements),
        findings=_findings(candidate.findings, policy),
        effort=candidate.effort,
        rows_asked=candidate.rows_asked,
        provisional=candidate.provisional,
        figures=candidate.figures,
        final=candidate.final
        and r.FinalChoice(
            figures=candidate.final.figures, findings=_findings(candidate.final.findings, policy)
        ),
        rehearsal=candidate.rehearsal and _rehearsal(candidate.rehearsal),
    )


def _rehearsal(rehearsal: Rehearsal) -> Rehearsal:
    return Rehearsal(
        references=rehearsal.references,
        rehearsals=rehearsal.rehearsals,
        rules=rehearsal.rules,
        contradicted=rehearsal.contradicted,
        worst_off=_rounded(rehearsal.worst_off),
        worst_off_upper=rehearsal.worst_off_upper
        and math.ceil(100 * rehearsal.worst_off_upper) / 100,
        pooled=rehearsal.pooled,
        attacked_with=rehearsal.attacked_with,
        together=_rounded(rehearsal.together),
        printed=rehearsal.printed,
        lift_over_parts=rehearsal.lift_over_parts,
        remade=rehearsal.remade,
    )


def _measurements(measurements: Iterable[Measurement]) -> tuple[Measurement, ...]:
    return tuple(
        Measurement(
            metric=m.metric,
            family=m.family,
            status=m.status,
            value=None if m.value is None else round(m.value, DECIMALS),
            score=None if m.score is None else round(m.score, DECIMALS),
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
    return Finding(
        rule=finding.rule,
        status=finding.status,
        lower=lower,
        value=value,
        upper=upper,
        sampled_rows=finding.sampled_rows and about(finding.sampled_rows, cell),
        detection_limit=finding.detection_limit,
    )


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
    return u.Usefulness(
        task=_scores(found.task),
        detection_auc=_rounded(found.detection_auc),
        subgroups=tuple(
            u.Subgroup(
                column=group.column,
                label=group.label,
                patients=about(group.patients, cell),
                scores=_scores(group.scores),
            )
            for group in found.subgroups
            if group.patients >= cell
        ),
        effects=tuple(
            u.Effect(
                column=effect.column,
                level=effect.level,
                real=_estimate(effect.real),
                synthetic=_estimate(effect.synthetic),
                same_sign=effect.same_sign,
                overlap=round(effect.overlap, DECIMALS),
            )
            for effect in found.effects
        ),
        distributions=tuple(
            u.Distribution(
                column=spread.column,
                categories=spread.categories,
                edges=spread.edges,
                real=_all_rounded(spread.real),
                synthetic=_all_rounded(spread.synthetic),
                real_moments=spread.real_moments,
                synthetic_moments=spread.synthetic_moments,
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
        implausible=found.implausible,
        row_counts=found.row_counts,
        carry_over=found.carry_over,
        table_relations=found.table_relations,
        unkept_rules=found.unkept_rules,
        analyses=tuple(map(_analysis, found.analyses)),
        battery=found.battery,
        error_factor=found.error_factor,
    )


def _analysis(result: u.AnalysisResult) -> u.AnalysisResult:
    return u.AnalysisResult(
        kind=result.kind,
        formula=result.formula,
        ratio=result.ratio,
        required=result.required,
        visits=result.visits,
        outcomes=result.outcomes,
        exposure=result.exposure,
        adjust=result.adjust,
        event=result.event,
        contrasts=tuple(map(_contrast, result.contrasts)),
        levels_withheld=result.levels_withheld,
        error_factor=result.error_factor,
    )


def _contrast(contrast: u.Contrast) -> u.Contrast:
    """To the second digit of the real interval's width, whatever the unit of the exposure."""
    decimals = 1 - math.floor(math.log10(contrast.real.upper - contrast.real.lower))
    return u.Contrast(
        term=contrast.term,
        time=contrast.time,
        level=contrast.level,
        reference=contrast.reference,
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
