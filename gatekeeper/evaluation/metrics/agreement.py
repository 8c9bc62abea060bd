"""Whether a file gives the real patients' estimates: for the gate, the ranking and the report."""

import math
from dataclasses import dataclass, replace

import numpy as np

from gatekeeper.analyses.fitting import RealFit, cases_of, fit, real_fits
from gatekeeper.analyses.kinds import KINDS
from gatekeeper.analyses.planning import Unfittable
from gatekeeper.analyses.protocol import Fit, Z
from gatekeeper.cohort.cohort import Cohort
from gatekeeper.core.analysis import Analysis
from gatekeeper.core.formula import name_of
from gatekeeper.core.measurement import Finding
from gatekeeper.core.usefulness import AnalysisResult, Contrast, Estimate
from gatekeeper.evaluation.trial import MetricValue, NotApplicable, Split, Trial

# The adjustments, and the exposure without them, may lie so many times as far as the exposure.
SUPPORTING = 3
NO_ESTIMATE = 99.0  # the distance of a file in which an effect cannot be estimated at all


@dataclass(frozen=True, eq=False)
class _Compared:
    real: RealFit
    synthetic: Fit

    @classmethod
    def of(cls, real: RealFit, synthetic: Cohort) -> "_Compared":
        real = real.coded_on(synthetic)
        return cls(real, fit(real.plan.estimator, cases_of(real.plan, synthetic)))

    @property
    def distances(self) -> np.ndarray:
        """In real standard errors."""
        distances = np.abs(self.synthetic.values - self.real.fit.values) / self.real.fit.errors
        return np.minimum(np.nan_to_num(distances, nan=NO_ESTIMATE), NO_ESTIMATE)

    @property
    def error_factors(self) -> np.ndarray:
        """What the file's standard errors must be multiplied by to be honest.

        The file's estimate errs as the real one does, and by its distance from the real one.
        Neither shrinks with more rows, as the file's own standard error does.
        """
        honest = self.real.fit.errors * np.hypot(1, self.distances)
        return np.nan_to_num(honest / self.synthetic.errors)[self.real.answers]

    @property
    def contrasts(self) -> list[Contrast]:
        return [
            Contrast(
                term=estimand.term,
                time=estimand.time,
                level=estimand.level,
                reference=estimand.reference,
                real=real,
                synthetic=_estimate(self.synthetic, index),
            )
            for index, estimand in enumerate(self.real.plan.estimands)
            if self.real.answers[index] and (real := _estimate(self.real.fit, index))
        ]


def estimates_finding(trial: Trial) -> Finding:
    """Return the largest distance from a required real estimate, in the real standard error.

    Both tables are known in full, so the distance is exact and has no interval.
    """
    worst: dict[str, float] = {}
    for model in _required(trial):
        distances = model.distances / np.where(model.real.answers, 1, SUPPORTING)
        for index in np.flatnonzero(model.real.reported):
            term = model.real.plan.estimands[index].term or model.real.plan.analysis.outcomes[0]
            worst[term] = max(worst.get(term, 0), float(distances[index]))
    value = max(worst.values())
    return Finding(
        rule="estimates",
        value=value,
        lower=value,
        upper=value,
        drivers=tuple(sorted(worst, key=lambda term: -worst[term])[:3]),
        parts=worst,
    )


def estimate_agreement(trial: Trial) -> MetricValue:
    """Return the mean distance. Its score is how far two intervals of the real width overlap."""
    distances = np.concatenate([model.distances[model.real.answers] for model in _required(trial)])
    overlaps = np.maximum(1 - distances / (2 * Z), 0)
    return MetricValue(float(distances.mean()), float(overlaps.mean()))


def analysis_results(trial: Trial) -> tuple[AnalysisResult, ...]:
    """Return the real and the file's estimates of each declared analysis that could be fitted."""
    results = []
    for analysis, models in trial.cached(_comparisons).items():
        if isinstance(models, str):
            continue
        event, terms = models[0].real.plan.design.event, list(map(name_of, analysis.model.terms))
        factor = np.concatenate([model.error_factors for model in models]).max(initial=1)
        results.append(
            AnalysisResult(
                kind=analysis.kind,
                formula=str(replace(analysis.model, event_value=event)),
                ratio=KINDS[analysis.kind].ratio,
                required=analysis.required,
                visits=analysis.rows if trial.synthetic.tables[0].repeats else None,
                outcomes=analysis.outcomes,
                exposure=next(iter(terms), ""),
                adjust=tuple(terms[1:]),
                event=event,
                contrasts=tuple(contrast for model in models for contrast in model.contrasts),
                levels_withheld=any(model.real.withholds for model in models),
                error_factor=math.ceil(100 * factor - 1e-6) / 100,
            )
        )
    return tuple(results)


def _estimate(found: Fit, index: int) -> Estimate | None:
    value, reach = found.values[index], Z * found.errors[index]
    if not np.isfinite(reach):
        return None
    return Estimate(value=value, lower=value - reach, upper=value + reach)


def _required(trial: Trial) -> list[_Compared]:
    required = []
    for analysis, models in trial.cached(_comparisons).items():
        if analysis.required:
            if isinstance(models, str):
                raise NotApplicable(models)
            required += models
    if not required:
        raise NotApplicable("The request requires no analysis.")
    return required


def _comparisons(trial: Trial) -> dict[Analysis, list[_Compared] | str]:
    real, file = trial.split.cached(_real_fits), trial.synthetic
    return {
        analysis: fits if isinstance(fits, str) else [_Compared.of(f, file) for f in fits]
        for analysis, fits in real.items()
    }


def _real_fits(split: Split) -> dict[Analysis, list[RealFit] | str]:
    """Return each analysis's fits to the members, or why it has none."""
    found: dict[Analysis, list[RealFit] | str] = {}
    for analysis in split.schema.analyses:
        try:
            found[analysis] = real_fits(split.members, split.smallest_cell, (analysis,))
        except Unfittable as error:
            found[analysis] = str(error)
    return found
