"""What a file is good for. This goes to the recipient, so it shows only whole cells of patients."""

import warnings
from collections.abc import Iterator

from gatekeeper.cohort.linked.rule_search import unkept_rules
from gatekeeper.cohort.plausibility import implausible
from gatekeeper.core.usefulness import Implausible, Usefulness
from gatekeeper.evaluation.metrics.agreement import analysis_results
from gatekeeper.evaluation.metrics.fidelity.histories import carried, relations
from gatekeeper.evaluation.metrics.usefulness.effects import effects
from gatekeeper.evaluation.metrics.usefulness.prediction import detection_auc, subgroups, task
from gatekeeper.evaluation.metrics.usefulness.shapes import associations, distributions
from gatekeeper.evaluation.metrics.usefulness.shrinkage import shrinkage
from gatekeeper.evaluation.trial import Trial
from gatekeeper.evaluation.weighting import against_bounded


def describe(trial: Trial) -> Usefulness:
    """A part that this table cannot support is left empty."""
    if trial.rows.empty:
        return Usefulness()
    trial = trial.cached(against_bounded)
    real = trial.split
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # a library's warning can quote a patient's value
        return Usefulness(
            task=task(trial),
            detection_auc=detection_auc(trial),
            subgroups=subgroups(trial),
            effects=effects(trial),
            distributions=distributions(trial),
            associations=associations(trial),
            analyses=analysis_results(trial),
            shrinkage=shrinkage(trial),
            implausible=tuple(_implausible(trial)),
            row_counts=tuple(
                column.name
                for column in real.schema.columns
                if (summary := column.summary) and summary.measure == "rows" and not summary.kind
            ),
            carry_over=carried(trial),
            table_relations=relations(trial),
            unkept_rules=tuple(unkept_rules(real.members, trial.synthetic)),
        )


def _implausible(trial: Trial) -> Iterator[Implausible]:
    """Of the records, and of each history table, whose columns are named `table.column`."""
    for prefix, each in {"": trial, **{f"{n}.": t for n, t in trial.tables.items()}}.items():
        real = each.split
        for found in implausible(real.train, each.rows, real.schema, real.smallest_cell):
            yield found.model_copy(update={"column": prefix + found.column})
