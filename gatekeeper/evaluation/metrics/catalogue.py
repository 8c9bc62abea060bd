"""Every metric, and how to run them. A heavy library is imported by the function that needs it."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from gatekeeper.core.measurement import Family, Measurement
from gatekeeper.evaluation.attempt import Miss, attempt
from gatekeeper.evaluation.metrics import agreement, utility
from gatekeeper.evaluation.metrics.fidelity import columns, histories, likelihood, pairs, propensity
from gatekeeper.evaluation.metrics.privacy import anonymeter, distance, inference, shadow
from gatekeeper.evaluation.trial import MetricValue, Split, Trial, original
from gatekeeper.evaluation.weighting import against_bounded, bounded


@dataclass(frozen=True)
class Metric:
    family: Family
    function: Callable[[Trial], MetricValue]

    @property
    def name(self) -> str:
        return self.function.__name__


_FUNCTIONS: dict[Family, tuple[Callable[[Trial], MetricValue], ...]] = {
    "fidelity": (
        columns.overall_quality,
        columns.column_shapes,
        columns.chi_squared,
        columns.overall_diagnostic,
        columns.data_validity,
        columns.data_structure,
        pairs.column_pair_trends,
        pairs.discrete_kl,
        pairs.continuous_kl,
        columns.new_row_synthesis,
        likelihood.gm_log_likelihood,
        likelihood.bn_likelihood,
        likelihood.bn_log_likelihood,
        propensity.propensity_autogluon,
        propensity.propensity_xgboost,
        propensity.propensity_sklearn,
        histories.rows_per_patient,
        histories.carry_over,
        histories.table_relations,
    ),
    "utility": (utility.macro_f1, agreement.estimate_agreement),
    "privacy": (
        distance.dcr_5th,
        distance.dcr_mean,
        distance.nndr_5th,
        inference.inference_knn,
        inference.inference_nb,
        inference.inference_rf,
        inference.inference_svm,
        inference.inference_ensemble,
        inference.cap,
        inference.zero_cap,
        inference.generalised_cap,
        anonymeter.linkability,
        anonymeter.singling_out_univariate,
        anonymeter.singling_out_multivariate,
        anonymeter.attribute_inference,
        shadow.privacy_gain,
    ),
}
CATALOGUE = {f.__name__: Metric(family, f) for family in _FUNCTIONS for f in _FUNCTIONS[family]}
# These read the table as the gate's attacks encode it, so they are best measured beside those.
ANONYMETER = tuple(n for n, m in CATALOGUE.items() if m.function.__module__ == anonymeter.__name__)


def measure(trial: Trial, names: Iterable[str] | None = None) -> tuple[Measurement, ...]:
    """One measurement for each name, or for every metric, whatever becomes of it."""
    wanted = CATALOGUE if names is None else names
    trial = trial.cached(against_bounded)
    return tuple(_measure(CATALOGUE[name], trial) for name in wanted)


def baseline(split: Split, names: Iterable[str] | None = None) -> tuple[Measurement, ...]:
    """The training rows, scored as if they were synthetic: the study's "original"."""
    return measure(split.cached(bounded).cached(original), names)


def _measure(metric: Metric, trial: Trial) -> Measurement:
    started = time.process_time()
    # Measurement refuses a figure that is not finite, so that too ends as a failure.
    result = attempt(
        lambda: Measurement(
            metric=metric.name, family=metric.family, **vars(metric.function(trial))
        )
    )
    if isinstance(result, Miss):
        result = Measurement(
            metric=metric.name, family=metric.family, status=result.status, reason=result.reason
        )
    return result.model_copy(update={"seconds": time.process_time() - started})
