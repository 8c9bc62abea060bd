"""Reading analyses from the command line, and saying before a run what would go wrong."""

from collections.abc import Iterator, Sequence

from pydantic import ValidationError

from gatekeeper.analyses.fitting import cases_of, real_fits, rows_of
from gatekeeper.analyses.kinds import KINDS
from gatekeeper.analyses.planning import Unfittable, check_form
from gatekeeper.cohort.cohort import Cohort
from gatekeeper.core.analysis import Analysis, read_entry
from gatekeeper.core.errors import InputError, Problem


def from_formulas(
    formulas: Sequence[str], target: str | None, names: list[str]
) -> tuple[str | None, tuple[Analysis, ...]]:
    """Return the target and the analyses that `--target` and `--analysis` declare between them."""
    analyses, problems = [], list[Problem]()
    for formula in formulas:
        try:
            entry = read_entry(formula, names)
            assert isinstance(entry, dict)
            if entry["kind"] != "predict":
                check_form(analysis := Analysis.model_validate(entry))
                analyses.append(_by_keys(analysis))
            elif target in (None, entry["outcome"]):
                target = str(entry["outcome"])
            else:
                raise ValueError("predict one column only")
        except Unfittable as error:
            problems += error.problems
        except ValueError as error:
            said = error.errors()[0]["msg"] if isinstance(error, ValidationError) else str(error)
            advice = said.removeprefix("Value error, ")
            problems.append(
                Problem(
                    cause=f"The analysis `{formula}` cannot be read.",
                    fix=f"{advice[:1].upper()}{advice[1:]}.",
                )
            )
    InputError.raise_if_any(problems)
    return target, tuple(analyses)


def _by_keys(analysis: Analysis) -> Analysis:
    """Return a regression on plain columns as an exposure with its adjustments."""
    model = analysis.model
    plain = all(node.op == "column" for node in (*model.outcomes, *model.factors))
    if not plain or model.offsets or model.strata or KINDS[analysis.kind].curve:
        return analysis
    if any(len(term) > 1 for term in model.terms):
        return analysis
    keys = ("time", "event") if len(model.outcomes) > 1 else ("outcome",)
    exposure, *adjust = (node.text for node in model.factors)
    return Analysis.model_validate(
        dict(zip(keys, analysis.outcomes, strict=True))
        | {"kind": analysis.kind, "exposure": exposure, "adjust": adjust}
        | {"event_value": model.event_value}
    )


def analysis_problems(cohort: Cohort, cell: int) -> Iterator[Problem]:
    for analysis in cohort.schema.analyses:
        if analysis.rows == "first" and len(cohort.records) > cohort.patient_count:
            yield Problem(
                cause=f"The analysis `{analysis}` is of first rows, but the file will not say "
                "which rows belong to one patient.",
                fix="Set the request's `time`, or remove `rows: first`.",
            )
        try:
            real_fits(cohort, cell, (analysis,))
        except Unfittable as error:
            yield from error.problems


def analysis_warnings(cohort: Cohort, cell: int, private: bool) -> Iterator[Problem]:
    """A trial fits four patients in five, so a cell that is only just full may not stay full."""
    main = cohort.tables[0]
    for analysis in cohort.schema.analyses:
        if main.repeats and analysis.rows == "all" and set(analysis.outcomes) <= set(main.constant):
            yield Problem(
                cause=f"The analysis `{analysis}` is of all visits, but its outcome is the same in "
                "all visits of a patient. So a patient with more visits counts more.",
                fix="To count each patient once, add `rows: first` to it.",
            )
        try:
            real = real_fits(cohort, cell * 3 // 2, (analysis,))[0]
        except Unfittable:
            yield Problem(
                cause=f"The analysis `{analysis}` rests on so few patients that it may not fit "
                "once some are held out for testing.",
                fix="Join small groups, or add patients.",
            )
            continue
        if real.withholds:
            yield Problem(
                cause=f"Some levels or terms of `{analysis}` have so few patients or events that "
                "their effect may be neither validated nor shown.",
                fix="Join small groups if the recipient needs them.",
            )
        share = len(cases_of(real.plan, cohort).outcome) / len(rows_of(analysis, cohort))
        if share < 0.8:
            yield Problem(
                cause=f"The analysis `{analysis}` leaves out {1 - share:.0%} of the rows, since "
                "they have a missing value in one of its columns.",
                fix="If that is not meant, leave out the adjustment with the most missing values.",
            )
    if private and any(analysis.required for analysis in cohort.schema.analyses):
        yield Problem(
            cause="A differentially private file cannot be steered to the real estimates, so it "
            "may well be refused for missing them.",
            fix="Declare few analyses with few adjustments, or allow other models.",
        )
