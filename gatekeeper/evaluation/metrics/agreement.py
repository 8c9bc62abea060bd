"""Whether a file gives the real rows' estimates: for the gate, the ranking and the report."""

import math

import numpy as np

from gatekeeper.analyses.design import Unfittable
from gatekeeper.analyses.fitting import Fit, RealFit, Z, fit, real_fits
from gatekeeper.core.measurement import Finding
from gatekeeper.core.usefulness import AnalysisResult, Contrast, Estimate
from gatekeeper.evaluation.trial import MetricValue, NotApplicable, Split, Trial

# The adjustments, and the exposure without them, get so many times the exposure's room.
SUPPORTING_ROOM = 3
NO_ESTIMATE = 99.0  # the distance of a file in which an effect cannot be estimated at all


def estimates_finding(trial: Trial) -> Finding:
    """The largest distance from a real estimate, in the real standard error.

    Both tables are known in full, so the distance is exact and has no interval.
    """
    worst: dict[str, float] = {}
    for real, synthetic in trial.cached(_fits):
        distances = _distances(real, synthetic) / np.where(real.answers, 1, SUPPORTING_ROOM)
        for index in np.flatnonzero(real.told):
            column = real.design.terms[index].column
            worst[column] = max(worst.get(column, 0), float(distances[index]))
    value = max(worst.values())
    return Finding(
        rule="estimates",
        value=value,
        lower=value,
        upper=value,
        drivers=tuple(sorted(worst, key=lambda column: -worst[column])[:3]),
        parts=worst,
    )


def estimate_agreement(trial: Trial) -> MetricValue:
    """The mean distance. Its score is how far two 95% intervals of the real width then overlap."""
    fits = trial.cached(_fits)
    distances = np.concatenate([_distances(real, made)[real.answers] for real, made in fits])
    overlaps = np.maximum(1 - distances / (2 * Z), 0)
    return MetricValue(float(distances.mean()), float(overlaps.mean()))


def analysis_results(trial: Trial) -> tuple[AnalysisResult, ...]:
    try:
        fits = trial.cached(_fits)
    except NotApplicable:
        return ()
    results = []
    for analysis in dict.fromkeys(real.design.analysis for real, _ in fits):
        own = [pair for pair in fits if pair[0].design.analysis == analysis and pair[0].declared]
        results.append(
            AnalysisResult(
                kind=analysis.kind,
                outcomes=analysis.outcomes,
                exposure=analysis.exposure,
                adjust=analysis.adjust,
                event=own[0][0].design.event,
                contrasts=tuple(found for pair in own for found in _contrasts(*pair)),
                levels_withheld=any(real.withholds_levels for real, _ in own),
                error_factor=_error_factor(own),
            )
        )
    return tuple(results)


def _contrasts(real: RealFit, synthetic: Fit) -> list[Contrast]:
    def estimate(found: Fit, index: int) -> Estimate:
        value, reach = found.values[index], Z * found.errors[index]
        unit = real.design.terms[index].unit
        return Estimate(
            value=value / unit, lower=(value - reach) / unit, upper=(value + reach) / unit
        )

    return [
        Contrast(
            level=real.design.terms[index].level,
            reference=real.design.terms[index].reference,
            real=estimate(real.fit, index),
            synthetic=estimate(synthetic, index) if np.isfinite(synthetic.errors[index]) else None,
        )
        for index in np.flatnonzero(real.answers)
    ]


def _error_factor(fits: list[tuple[RealFit, Fit]]) -> float:
    """What the file's standard errors must be multiplied by to be honest.

    The file's estimate errs as the real one does, and by its distance from the real one. Neither
    shrinks with more rows, as the file's own standard error does.
    """
    factors = np.concatenate(
        [
            (np.hypot(real.fit.errors, made.values - real.fit.values) / made.errors)[real.answers]
            for real, made in fits
        ]
    )
    return math.ceil(100 * factors[np.isfinite(factors)].max(initial=1)) / 100


def _distances(real: RealFit, synthetic: Fit) -> np.ndarray:
    distances = np.abs(synthetic.values - real.fit.values) / real.fit.errors
    return np.minimum(np.nan_to_num(distances, nan=NO_ESTIMATE), NO_ESTIMATE)


def _fits(trial: Trial) -> list[tuple[RealFit, Fit]]:
    split = trial.split
    return [(real, fit(real.design, trial.rows)) for real in split.cached(_real_fits)]


def _real_fits(split: Split) -> list[RealFit]:
    if not split.schema.analyses:
        raise NotApplicable("The request declares no analysis.")
    try:
        return real_fits(split.schema, split.train, split.train_patients, split.smallest_cell)
    except Unfittable as error:
        raise NotApplicable(str(error)) from None
