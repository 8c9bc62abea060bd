"""A recipe carried out: from the members of a trial to one finished synthetic cohort.

Everything that looks at real rows on the way to a file happens in `synthesise`, so whatever
repeats it on other patients repeats the whole recipe.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd

from gatekeeper.analyses.figures import Aims, aimed_at
from gatekeeper.cohort import rules as clinical
from gatekeeper.cohort.clean import clean, learn_domains
from gatekeeper.cohort.cohort import Cohort
from gatekeeper.cohort.patient_weight import bounded
from gatekeeper.core.clinical_rules import ClinicalRule
from gatekeeper.core.errors import GatekeeperError
from gatekeeper.core.request import Effort
from gatekeeper.core.schema import Domain, Schema
from gatekeeper.core.shareable import about
from gatekeeper.synthesis import extension, steering
from gatekeeper.synthesis.histories import (
    TrainingHistories,
    adopt_histories,
    draw_histories,
    rule_breaks,
)
from gatekeeper.synthesis.models.catalogue import CATALOGUE
from gatekeeper.synthesis.models.encoding import generate_recoded
from gatekeeper.synthesis.models.job import Job
from gatekeeper.synthesis.recipe import Recipe


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """The members of a trial, with what all candidates that are made from them share."""

    cohort: Cohort
    smallest_cell: int
    effort: Effort = "standard"  # the run's, whatever a candidate's own
    released: Cohort | None = None  # synthetic patients who are already out, in an extension

    @property
    def schema(self) -> Schema:
        return self.cohort.schema

    @property
    def rules(self) -> tuple[ClinicalRule, ...]:
        return self.cohort.tables[0].rules

    @cached_property
    def rows(self) -> pd.DataFrame:
        return self.cohort.records

    @cached_property
    def patients(self) -> np.ndarray:
        return self.cohort.record_patients

    @cached_property
    def histories(self) -> TrainingHistories:
        return TrainingHistories(self.cohort, self.smallest_cell, self.effort)

    @cached_property
    def domains(self) -> dict[str, Domain]:
        return learn_domains(
            self.rows, self.patients, self.schema, self.smallest_cell, self.cohort.borrowed
        )

    @cached_property
    def with_released(self) -> "TrainingSet":
        """What a model learns from."""
        if self.released is None:
            return self
        return replace(self, cohort=extension.flagged(self.released, self.cohort), released=None)

    @cached_property
    def bounded(self) -> "TrainingSet":
        """Without the rows by which one patient would outweigh the others."""
        cohort = bounded(self.cohort, self.smallest_cell)
        return self if cohort is self.cohort else replace(self, cohort=cohort)


@dataclass(frozen=True, eq=False)
class Synthetic:
    """What is attacked, and perhaps released."""

    cohort: Cohort
    changed_cells: int
    rule_breaks: int
    # Where these patients were chosen, it gives them and then the others.
    drawn: Callable[[], Cohort] | None = None

    def steered(self, wanted: int, aims: Aims, seed: int) -> "Synthetic":
        """Keep `wanted` of these patients, chosen to meet the aims."""
        chosen = steering.choose(self.cohort, wanted, aims, seed)
        spare = np.setdiff1d(np.arange(self.cohort.patient_count), chosen)
        kept, main = self.cohort.of(chosen), self.cohort.tables[0]
        return Synthetic(
            cohort=kept,
            changed_cells=math.ceil(self.changed_cells * wanted / self.cohort.patient_count),
            rule_breaks=clinical.violations(kept.records, kept.schema, main.rules)
            + rule_breaks(kept),
            drawn=partial(self.cohort.of, np.concatenate([chosen, spare])),
        )


@dataclass(frozen=True, eq=False)
class _Records:
    rows: pd.DataFrame
    changed_cells: int
    rule_breaks: int

    def within(self, cohort: Cohort) -> Synthetic:
        breaks = self.rule_breaks + rule_breaks(cohort)
        return Synthetic(cohort, self.changed_cells, breaks)


def synthesise(recipe: Recipe, training: TrainingSet, seed: int) -> Synthetic:
    """Draw patients and their histories, and keep those that give the real answers.

    Whatever is read plainly from the data, an aim or the pooling, would void a DP model's ε.
    """
    if recipe.budget:
        return _draw(recipe, training, recipe.rows, seed)
    # Rounded, since the exact sizes of two releases could be subtracted.
    wanted = recipe.rows or about(len(training.rows), training.smallest_cell)
    aims = aimed_at(training.cohort, training.smallest_cell, recipe.figures)
    count = steering.patients_to_draw(wanted, aims)
    drawn = _draw(recipe, training.bounded, count, seed)
    if count == wanted:
        return drawn
    shuffled = drawn.cohort.of(np.random.default_rng(seed).permutation(count))
    return replace(drawn, cohort=shuffled).steered(wanted, aims, seed)


def adopt(received: Cohort, recipe: Recipe, training: TrainingSet, seed: int) -> Synthetic:
    """Finish an outside file like a model's rows."""
    made = _finish(received.records, recipe, training, training.domains, seed)
    return made.within(adopt_histories(training.histories, received, made.rows, seed))


def _draw(recipe: Recipe, members: TrainingSet, count: int | None, seed: int) -> Synthetic:
    """Draw patients from the recipe's model, and then each one's history from the event model."""
    training, released, draws = members.with_released, members.released, count
    private, rows = recipe.budget is not None, training.rows
    if released and count:  # a private model may not know how many the members are
        share = count if private else len(members.rows)
        draws = extension.rows_to_draw(count, len(released.record_patients), share)
    if not private:
        rows = clean(rows, training.schema, training.domains).rows
    job = Job(
        schema=training.schema,
        train=rows.copy(),
        patients=training.patients,
        rows=draws,
        seed=seed,
        effort=recipe.effort,
        smallest_cell=training.smallest_cell,
        regularisation=recipe.regularisation,
        budget=recipe.budget or recipe.unclaimed_budget,
        device=recipe.device,
    )
    sample = generate_recoded(CATALOGUE[recipe.model].generate, job, training.rules)
    if len(sample.rows) != (job.rows or len(sample.rows)) or sample.rows.empty:
        raise GatekeeperError(f"It returned {len(sample.rows)} rows instead of {job.rows}.")
    domains = sample.domains if private else training.domains
    assert domains is not None
    kept = extension.newcomers_of(sample.rows, count, job) if released else sample.rows
    made = _finish(kept, recipe, training, domains, seed)
    drawn = made.within(draw_histories(training.histories, made.rows, recipe.regularisation, seed))
    if released:
        return replace(drawn, cohort=extension.unflagged(drawn.cohort, members.cohort))
    return drawn


def _finish(
    rows: pd.DataFrame, recipe: Recipe, training: TrainingSet, domains: dict[str, Domain], seed: int
) -> _Records:
    """Clean a model's rows, or an outside file's, and make them keep the clinical rules."""
    schema, rules = training.schema, training.rules
    usable = [rule for rule in rules if rule.public or recipe.budget is None]
    cleaned = clean(rows[schema.names].reset_index(drop=True), schema, domains)
    repaired, repairs = clinical.enforce(cleaned.rows, schema, usable, domains, seed)
    return _Records(
        rows=repaired,
        changed_cells=sum(cleaned.changed.values()) + repairs,
        rule_breaks=clinical.violations(repaired, schema, usable),
    )
