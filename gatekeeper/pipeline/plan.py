"""What is fixed before any model is trained, so that no result can sway it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from gatekeeper.analyses.figures import aimed_at
from gatekeeper.cohort.clean import clean, learn_domains
from gatekeeper.cohort.cohort import PATIENT, Cohort, with_released
from gatekeeper.cohort.rules import describe
from gatekeeper.core.clinical_rules import form_of
from gatekeeper.core.forms import part_names
from gatekeeper.core.power import can_pass, patients_needed
from gatekeeper.core.record import CohortFacts, ColumnTreatment, History, TableFacts
from gatekeeper.core.request import MAIN_TABLE
from gatekeeper.core.reuse import Reuse
from gatekeeper.core.rules import RuleSet, planned_for
from gatekeeper.pipeline.inputs import Inputs
from gatekeeper.pipeline.recipes import figures_afforded, shared_alpha, steered
from gatekeeper.synthesis.recipe import Recipe


@dataclass(frozen=True)
class Plan:
    cohort: CohortFacts
    history: History
    recipes: list[Recipe]
    rules: RuleSet
    alpha: float  # the error rate of each bound
    too_small: bool  # for even a safe file to pass
    patients_needed: int | None  # set if the cohort's size may be why it is refused
    printed: int  # the declared analyses' real estimates
    reuse: Reuse | None = None


def plan_run(inputs: Inputs) -> Plan:
    policy, cohort = inputs.policy, _cohort_facts(inputs)
    alpha, rehearsed = shared_alpha(inputs.recipes, policy), not inputs.received
    too_small = cohort.holdout_rows and not can_pass(
        cohort.train_patients, cohort.holdout_patients, policy, alpha, rehearsed
    )
    needed = patients_needed(policy, alpha, rehearsed)
    is_short = too_small or (rehearsed and cohort.patients < needed)
    declared = aimed_at(inputs.members.cohort, inputs.smallest_cell, 0).declared
    printed = sum(int(real.answers.sum()) for real in declared)
    history = inputs.known.history(inputs.read)
    afforded = partial(figures_afforded, cohort, history, policy, alpha, printed)
    return Plan(
        cohort=cohort,
        history=history,
        recipes=[steered(recipe, cohort, afforded, policy) for recipe in inputs.recipes],
        rules=planned_for(inputs.request),
        alpha=alpha,
        too_small=bool(too_small),
        patients_needed=needed if is_short else None,
        printed=printed,
    )


def _cohort_facts(inputs: Inputs) -> CohortFacts:
    extract, members, others = inputs.extract, inputs.members.cohort, inputs.non_members.cohort
    rules = [rule for table in members.tables if table.name == table.file for rule in table.rules]
    return CohortFacts(
        rows=len(members.record_patients) + len(others.record_patients),
        patients=members.patient_count + others.patient_count,
        opted_out=extract.main.opted_out,
        train_rows=len(members.record_patients),
        train_patients=members.patient_count,
        holdout_rows=len(others.record_patients),
        holdout_patients=others.patient_count,
        split_by=inputs.split_by,
        target=members.schema.target,
        task=members.schema.task,
        columns=tuple(_treatments(inputs)),
        tables=tuple(_table_facts(extract.cohort)),
        clinical_rules=tuple(map(describe, rules)),
        rule_forms=tuple(map(form_of, rules)),
        fingerprint=extract.fingerprint,
        simulated=inputs.request.simulated,
    )


def _treatments(inputs: Inputs) -> Iterator[ColumnTreatment]:
    members, cell = inputs.members, inputs.smallest_cell
    behind = with_released(members.cohort, inputs.released)
    for name, table in members.tables.items():
        rows, prefix = members.cohort.rows[name], "" if name == MAIN_TABLE else f"{name}."
        patients = behind.rows[name][PATIENT].to_numpy()
        domains = learn_domains(behind.rows[name], patients, table.schema, cell, behind.borrowed)
        changed = clean(rows, table.schema, domains).changed
        forms = {column.name: column.forms for column in table.schema.mixed}
        for column in table.treatments:
            parts = part_names(column.name, forms.get(column.name, ()))  # the words come first
            kept = domains[parts[0]].categories if parts[0] in domains else None
            pooled = () if kept is None else set(rows[parts[0]].dropna()) - set(kept)
            yield column.model_copy(
                update={
                    "name": prefix + column.name,
                    "pooled_categories": len(pooled),
                    "changed_cells": sum(changed.get(part, 0) for part in parts),
                }
            )


def _table_facts(cohort: Cohort) -> Iterator[TableFacts]:
    """Describe the tables whose rows are tied to a patient by an id in the release."""
    for part in cohort.tables:
        if part.name == part.file and (part.patient_id or part.link):
            rows = sum(len(cohort.rows[t.name]) for t in cohort.tables if t.file == part.file)
            yield TableFacts(
                **part.model_dump(include={"name", "owner", "repeats", "time"}),
                rows=rows,
                constant=part.constant if part.repeats else (),
                after=part.time_limits("after"),
                until=part.time_limits("until"),
                history_rules=tuple(dict.fromkeys(rule.form for rule in part.history_rules)),
            )
