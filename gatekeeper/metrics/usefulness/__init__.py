"""What a file is good for. This goes to the recipient, so it shows only whole cells of patients."""

import warnings

from gatekeeper.core.usefulness import Usefulness
from gatekeeper.data.plausibility import implausible
from gatekeeper.measuring.comparison import Comparison
from gatekeeper.measuring.weighting import against_bounded
from gatekeeper.metrics.analyses.agreement import analysis_results
from gatekeeper.metrics.usefulness.effects import effects
from gatekeeper.metrics.usefulness.prediction import detection_auc, subgroups, task
from gatekeeper.metrics.usefulness.shapes import associations, distributions
from gatekeeper.metrics.usefulness.shrinkage import shrinkage


def describe(comparison: Comparison) -> Usefulness:
    """A part that this table cannot support is left empty."""
    if comparison.rows.empty:
        return Usefulness()
    comparison = comparison.cached(against_bounded)
    real = comparison.real_data
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # a library's warning can quote a patient's value
        return Usefulness(
            task=task(comparison),
            detection_auc=detection_auc(comparison),
            subgroups=subgroups(comparison),
            effects=effects(comparison),
            distributions=distributions(comparison),
            associations=associations(comparison),
            analyses=analysis_results(comparison),
            shrinkage=shrinkage(comparison),
            implausible=implausible(real.train, comparison.rows, real.schema, real.smallest_cell),
        )
