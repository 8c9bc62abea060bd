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
from gatekeeper.evaluation.metrics.usefulness.undeclared import undeclared
from gatekeeper.evaluation.trial import Trial
from gatekeeper.evaluation.weighting import against_bounded


def describe(measured: Trial, released: Trial | None = None) -> Usefulness:
    """Describe a file. A part that this table cannot support is left empty.

    Prediction and detection need non-members, so they are of the `measured` trial. All else is of
    the `released` rows beside the whole cohort, where they were chosen for it.
    """
    if measured.rows.empty:
        return Usefulness()
    measured, trial = (each.cached(against_bounded) for each in (measured, released or measured))
    real = trial.split
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # a library's warning can quote a patient's value
        battery, error_factor = undeclared(trial)
        return Usefulness(
            task=task(measured),
            detection_auc=detection_auc(measured),
            subgroups=subgroups(measured),
            effects=effects(trial),
            distributions=distributions(trial),
            associations=associations(trial),
            analyses=analysis_results(trial),
            battery=battery,
            error_factor=error_factor,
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
    real, made, cell = trial.split, trial.synthetic, trial.split.smallest_cell
    yield from implausible(real.train, trial.uncapped, real.schema, cell)
    for table in (table for table in made.history_tables if len(made.rows[table.name])):
        ours, theirs = real.members.rows[table.name], made.rows[table.name]
        for found in implausible(ours, theirs, table.own_schema, cell):
            yield found.model_copy(update={"column": f"{table.name}.{found.column}"})
