"""What a file is good for. This goes to the recipient, so it shows only whole cells of patients."""

import warnings

from gatekeeper.core.usefulness import Usefulness
from gatekeeper.data.plausibility import implausible
from gatekeeper.measuring.comparison import Comparison
from gatekeeper.measuring.weighting import against_bounded
from gatekeeper.metrics.analyses.agreement import analysis_results
from gatekeeper.metrics.fidelity.histories import carried, relations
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
        found = Usefulness(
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
        return found.model_copy(update=_of_histories(comparison)) if real.histories else found


def _of_histories(comparison: Comparison) -> dict[str, object]:
    summaries = {c.name: c.summary for c in comparison.real_data.schema.columns if c.summary}
    return {
        "row_counts": tuple(n for n, s in summaries.items() if s.measure == "rows" and not s.kind),
        "carry_over": carried(comparison),
        "table_relations": relations(comparison),
    }
