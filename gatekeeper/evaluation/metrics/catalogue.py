"""Every metric, and how to run them. A metric's library is imported when it is first run."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from pkgutil import resolve_name

from gatekeeper.core.measurement import Family, Measurement
from gatekeeper.evaluation.attempt import Miss, attempt
from gatekeeper.evaluation.trial import MetricValue, Split, Trial, original
from gatekeeper.evaluation.weighting import against_bounded, bounded


@dataclass(frozen=True)
class Metric:
    name: str
    title: str
    family: Family
    unit: str
    library: str  # whose definition it follows
    module: str  # under gatekeeper; it holds a function with the metric's name
    screening: bool = False

    def function(self, trial: Trial) -> MetricValue:
        return resolve_name(f"gatekeeper.evaluation.{self.module}:{self.name}")(trial)


SCREENING: tuple[str, ...] = (
    "column_shapes",
    "column_pair_trends",
    "discrete_kl",
    "continuous_kl",
    "propensity_xgboost",
    "macro_f1",
    "estimate_agreement",
    "dcr_5th",
    "dcr_mean",
    "nndr_5th",
    "rows_per_patient",
    "carry_over",
    "table_relations",
)

# By family and module: each metric's name, title, unit and library.
_ENTRIES: dict[tuple[Family, str], list[tuple[str, str, str, str]]] = {
    ("fidelity", "metrics.fidelity.columns"): [
        ("overall_quality", "Overall quality", "score", "SDMetrics"),
        ("column_shapes", "Column shapes", "score", "SDMetrics"),
        ("chi_squared", "Chi-squared test", "p-value", "SDMetrics"),
        ("overall_diagnostic", "Overall diagnostic", "score", "SDMetrics"),
        ("data_validity", "Data validity", "share", "SDMetrics"),
        ("data_structure", "Data structure", "share", "SDMetrics"),
    ],
    ("fidelity", "metrics.fidelity.pairs"): [
        ("column_pair_trends", "Column pair trends", "score", "SDMetrics"),
        ("discrete_kl", "Discrete KL divergence", "score", "SDMetrics"),
        ("continuous_kl", "Continuous KL divergence", "score", "SDMetrics"),
    ],
    ("fidelity", "metrics.fidelity.new_rows"): [
        ("new_row_synthesis", "New row synthesis", "share", "SDMetrics"),
    ],
    ("fidelity", "metrics.fidelity.likelihood"): [
        ("gm_log_likelihood", "Gaussian mixture log likelihood", "nats", "SDMetrics"),
        ("bn_likelihood", "Bayesian network likelihood", "probability", "SDMetrics"),
        ("bn_log_likelihood", "Bayesian network log likelihood", "nats", "SDMetrics"),
    ],
    ("fidelity", "metrics.fidelity.propensity"): [
        ("propensity_autogluon", "Propensity, AutoGluon", "AUC", "AutoGluon"),
        ("propensity_xgboost", "Propensity, XGBoost", "AUC", "XGBoost"),
        ("propensity_sklearn", "Propensity, scikit-learn", "AUC", "scikit-learn"),
    ],
    ("fidelity", "metrics.fidelity.histories"): [
        ("rows_per_patient", "Rows for each patient", "score", "SciPy"),
        ("carry_over", "Carry-over from visit to visit", "distance", "pandas"),
        ("table_relations", "Relations between tables", "distance", "pandas"),
    ],
    ("utility", "metrics.utility"): [
        ("macro_f1", "Macro F1 (R² for a number)", "score", "AutoGluon"),
    ],
    ("utility", "metrics.agreement"): [
        ("estimate_agreement", "Agreement of the declared estimates", "distance", "formulaic"),
    ],
    ("privacy", "metrics.privacy.distance"): [
        ("dcr_5th", "Distance to closest record, 5th percentile", "distance", "NumPy"),
        ("dcr_mean", "Distance to closest record, mean", "distance", "NumPy"),
        ("nndr_5th", "Nearest-neighbour distance ratio, 5th percentile", "ratio", "NumPy"),
    ],
    ("privacy", "metrics.privacy.inference"): [
        ("inference_knn", "Privacy against inference, KNN", "score", "SDMetrics"),
        ("inference_nb", "Privacy against inference, naive Bayes", "score", "SDMetrics"),
        ("inference_rf", "Privacy against inference, random forest", "score", "SDMetrics"),
        ("inference_svm", "Privacy against inference, SVM", "score", "SDMetrics"),
        ("inference_ensemble", "Privacy against inference, ensemble", "score", "SDMetrics"),
        ("cap", "Correct attribution (CAP)", "score", "SDMetrics"),
        ("zero_cap", "Zero CAP", "score", "SDMetrics"),
        ("generalised_cap", "Generalised CAP", "score", "SDMetrics"),
    ],
    ("privacy", "attacks.anonymeter_metrics"): [
        ("linkability", "Linkability", "risk", "Anonymeter"),
        ("singling_out_univariate", "Singling out, univariate", "risk", "Anonymeter"),
        ("singling_out_multivariate", "Singling out, multivariate", "risk", "Anonymeter"),
        ("attribute_inference", "Attribute inference, worst column", "risk", "Anonymeter"),
    ],
    ("privacy", "metrics.privacy.shadow"): [
        ("privacy_gain", "Privacy gain against shadow models", "score", "ART"),
    ],
}

CATALOGUE: dict[str, Metric] = {
    name: Metric(name, title, family, unit, library, module, screening=name in SCREENING)
    for (family, module), entries in _ENTRIES.items()
    for name, title, unit, library in entries
}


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
