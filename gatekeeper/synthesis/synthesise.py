"""A recipe carried out: from training patients to the finished rows of one candidate.

Everything that looks at real rows on the way to a file happens in `synthesise`, so whatever
repeats it on other patients repeats the whole recipe.
"""

import importlib
import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from gatekeeper.cohort import rules as clinical
from gatekeeper.cohort.clean import clean, learn_domains
from gatekeeper.cohort.cohort import Cohort
from gatekeeper.cohort.patient_weight import counted_rows
from gatekeeper.cohort.summaries import summarised
from gatekeeper.core.errors import GatekeeperError
from gatekeeper.core.request import Effort, Request
from gatekeeper.core.schema import Domain, Schema
from gatekeeper.core.shareable import about
from gatekeeper.formats.frames import with_columns
from gatekeeper.synthesis import histories as drawing_histories
from gatekeeper.synthesis import steering as keeping_effects
from gatekeeper.synthesis.models.job import Job
from gatekeeper.synthesis.models.recoding import generate_recoded
from gatekeeper.synthesis.recipe import Recipe


@dataclass(frozen=True, eq=False)
class TrainingSet:
    request: Request
    schema: Schema
    smallest_cell: int
    rows: pd.DataFrame  # as parsed
    patients: np.ndarray  # one integer a row
    # Of linked data, by patient number. A row is then a patient's own columns and their summaries.
    cohort_histories: Cohort | None = None
    effort: Effort = "standard"  # the run's, whatever a candidate's own

    @cached_property
    def histories(self) -> drawing_histories.TrainingHistories | None:
        """Those of `patients` alone."""
        if self.cohort_histories is None:
            return None
        return drawing_histories.TrainingHistories(
            self.cohort_histories, tuple(self.patients), self.smallest_cell, self.effort
        )

    @cached_property
    def patient_table(self) -> "TrainingSet":
        """Without the histories and their summaries."""
        columns = tuple(column for column in self.schema.columns if not column.summary)
        schema = self.schema.model_copy(update={"columns": columns})
        return replace(self, schema=schema, rows=self.rows[schema.names], cohort_histories=None)

    @cached_property
    def domains(self) -> dict[str, Domain]:
        return learn_domains(self.rows, self.patients, self.schema, self.smallest_cell)

    @cached_property
    def bounded(self) -> "TrainingSet":
        """Without the rows by which one patient would outweigh the others."""
        kept = counted_rows(self.patients, self.smallest_cell)
        rows = self.rows[kept].reset_index(drop=True)
        return self if kept.all() else replace(self, rows=rows, patients=self.patients[kept])


@dataclass(frozen=True, eq=False)
class Synthetic:
    """What is attacked, and perhaps released."""

    rows: pd.DataFrame
    changed_cells: int
    rule_breaks: int
    histories: Cohort | None = None  # those that `rows` summarise


def synthesise(recipe: Recipe, training: TrainingSet, seed: int) -> Synthetic:
    if training.histories:
        patients = synthesise(recipe, training.patient_table, seed)
        drawn = drawing_histories.draw_histories(
            training.histories, patients.rows, recipe.rung, seed
        )
        return _with_histories(patients, drawn, training)
    private, rows = recipe.budget is not None, training.rows
    # Rounded, since the exact sizes of two releases could be subtracted.
    wanted = recipe.rows or about(len(rows), training.smallest_cell)
    # Whatever is read plainly from the data, the pooling included, would void a DP model's ε.
    if not private:
        training = training.bounded
        rows = clean(training.rows, training.schema, training.domains).rows
    estimates = [] if private else keeping_effects.real_estimates(training)
    job = Job(
        schema=training.schema,
        train=rows.copy(),
        patients=training.patients,
        rows=recipe.rows if private else keeping_effects.rows_to_draw(wanted, estimates),
        seed=seed,
        effort=recipe.effort,
        smallest_cell=training.smallest_cell,
        rung=recipe.rung,
        budget=recipe.budget or recipe.unclaimed_budget,
        device=recipe.device,
    )
    sample = generate_recoded(
        importlib.import_module(recipe.module).generate, job, training.request.rules
    )
    if len(sample.rows) != (job.rows or len(sample.rows)) or sample.rows.empty:
        raise GatekeeperError(f"It returned {len(sample.rows)} rows instead of {job.rows}.")
    domains = sample.domains if private else training.domains
    assert domains is not None
    made = finish(sample.rows, recipe, training, domains, seed)
    if not estimates:
        return made
    kept = keeping_effects.choose_rows(made.rows, wanted, estimates, seed)
    return Synthetic(
        rows=kept,
        changed_cells=math.ceil(made.changed_cells * wanted / len(made.rows)),
        rule_breaks=clinical.violations(kept, training.schema, training.request.rules),
    )


def adopt(
    rows: pd.DataFrame,
    histories: Cohort | None,
    recipe: Recipe,
    training: TrainingSet,
    seed: int,
) -> Synthetic:
    """An outside file, finished like a model's rows."""
    if not (histories and training.histories):
        return finish(rows, recipe, training, training.domains, seed)
    patients = adopt(rows, None, recipe, training.patient_table, seed)
    kept = drawing_histories.adopt_histories(training.histories, histories, patients.rows, seed)
    return _with_histories(patients, kept, training)


def _with_histories(patients: Synthetic, histories: Cohort, training: TrainingSet) -> Synthetic:
    """The summaries are capped like the real ones that they meet, so that a copy stays equal."""
    rows = clean(summarised(histories, training.schema), training.schema, training.domains).rows
    return replace(
        patients,
        rows=with_columns(rows, histories.patient_rows),
        rule_breaks=drawing_histories.rule_breaks(histories),
        histories=histories,
    )


def finish(
    rows: pd.DataFrame, recipe: Recipe, training: TrainingSet, domains: dict[str, Domain], seed: int
) -> Synthetic:
    """Clean a model's rows, or an outside file's, and make them keep the clinical rules."""
    schema, rules = training.schema, training.request.rules
    usable = [rule for rule in rules if rule.public or recipe.budget is None]
    cleaned = clean(rows[schema.names].reset_index(drop=True), schema, domains)
    repaired, repairs = clinical.enforce(cleaned.rows, schema, usable, domains, seed)
    return Synthetic(
        rows=repaired,
        changed_cells=sum(cleaned.changed.values()) + repairs,
        rule_breaks=clinical.violations(repaired, schema, usable),
    )
