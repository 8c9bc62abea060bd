"""Fitting the declared analyses to the whole cohort, to say before a run what would go wrong."""

from collections.abc import Iterator, Sequence

from gatekeeper.analyses.design import Unfittable
from gatekeeper.analyses.fitting import RealFit, real_fits
from gatekeeper.cohort.cohort import Cohort
from gatekeeper.core.analysis import Analysis
from gatekeeper.core.errors import Problem
from gatekeeper.core.policy import Policy
from gatekeeper.synthesis.recipe import Recipe


def analysis_problems(cohort: Cohort, policy: Policy) -> Iterator[Problem]:
    for analysis in cohort.schema.analyses:
        try:
            _fits(analysis, cohort, policy.privacy.smallest_cell.limit)
        except Unfittable as error:
            yield from error.problems


def analysis_warnings(
    cohort: Cohort, policy: Policy, recipes: Sequence[Recipe]
) -> Iterator[Problem]:
    """A run fits four patients in five, so a cell that is only just full may not stay full."""
    for analysis in cohort.schema.analyses:
        try:
            real = _fits(analysis, cohort, policy.privacy.smallest_cell.limit * 3 // 2)[0]
        except Unfittable:
            yield Problem(
                cause=f"The analysis `{analysis}` rests on so few patients that it may not fit "
                "once some are held out for testing.",
                fix="Join small groups, or add patients.",
            )
            continue
        if real.withholds_levels:
            yield Problem(
                cause=f"Some levels of `{analysis.exposure}` have so few patients or events that "
                f"their effect in `{analysis}` may be neither validated nor shown.",
                fix="Join them with other levels if the recipient needs them.",
            )
        if (complete := len(real.design.cases(cohort.records).outcome)) < 0.8 * len(cohort.records):
            yield Problem(
                cause=f"The analysis `{analysis}` leaves out "
                f"{1 - complete / len(cohort.records):.0%} "
                "of the rows, since they have a gap in one of its columns.",
                fix="If that is not meant, leave out the adjustment with the most gaps.",
            )
    if cohort.schema.analyses and all(recipe.budget for recipe in recipes):
        yield Problem(
            cause="A differentially private file cannot be steered to the real estimates, so it "
            "may well be refused for missing them.",
            fix="Declare few analyses with few adjustments, or allow other models.",
        )


def _fits(analysis: Analysis, cohort: Cohort, cell: int) -> list[RealFit]:
    schema = cohort.schema.model_copy(update={"analyses": (analysis,)})
    return real_fits(schema, cohort.records, cohort.record_patients, cell)
