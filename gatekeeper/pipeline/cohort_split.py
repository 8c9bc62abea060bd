"""A cohort as training and holdout patients, and its description for the record."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from gatekeeper.cohort.clean import clean, learn_domains
from gatekeeper.cohort.cohort import PATIENT, Cohort
from gatekeeper.cohort.rules import describe
from gatekeeper.cohort.split import is_holdout
from gatekeeper.cohort.table import Table
from gatekeeper.core.clinical_rules import form_of
from gatekeeper.core.errors import InputError
from gatekeeper.core.record import CohortFacts, ColumnTreatment, TableFacts
from gatekeeper.core.request import MAIN_TABLE, Request


@dataclass(frozen=True)
class Side:
    rows: pd.DataFrame
    keys: np.ndarray  # each row's patient
    patients: np.ndarray  # the same, as integers
    histories: Cohort | None = None  # of linked data, which has one row a patient, in this order

    @property
    def patient_count(self) -> int:
        return len(np.unique(self.patients))


@dataclass(frozen=True)
class CohortSplit:
    table: Table
    train: Side
    holdout: Side
    identifiers: frozenset[str]
    split_by: Literal["patient_id", "row", "supplied"]


def split(
    table: Table, secret: bytes, known_sides: Mapping[str, bool] | None = None
) -> CohortSplit:
    held = is_holdout(table.patient_keys, secret, known_sides)
    if held.all() or not held.any():
        raise InputError(
            "The cohort has too few patients to hold any out for testing.", "Use a larger cohort."
        )
    train = _side(table, ~held, 0)
    holdout = _side(table, held, len(train.rows))
    split_by: Literal["patient_id", "row"] = "patient_id" if table.patient_id else "row"
    return CohortSplit(table, train, holdout, table.identifiers, split_by)


def supplied(table: Table, holdout: Table | None) -> CohortSplit:
    """The sides of an audit: the request's whole table, and a holdout that someone else kept."""
    train = _side(table, np.full(len(table.rows), True), 0)
    if holdout is None:
        nobody = _side(table, np.full(len(table.rows), False), 0)
        return CohortSplit(table, train, nobody, table.identifiers, "supplied")
    held = _side(holdout, np.full(len(holdout.rows), True), len(train.rows))
    return CohortSplit(table, train, held, table.identifiers | holdout.identifiers, "supplied")


def describe_cohort(cohort_split: CohortSplit, request: Request, smallest_cell: int) -> CohortFacts:
    table, train, holdout = cohort_split.table, cohort_split.train, cohort_split.holdout
    columns = _treatments(table, train.rows, train.patients, smallest_cell)
    rules, tables = list(request.rules), tuple(_table_facts(table))
    if table.linked and train.histories:
        columns = []
        for name, read in table.linked.read.items():
            rows, prefix = train.histories.rows[name], "" if name == MAIN_TABLE else f"{name}."
            for column in _treatments(read, rows, rows[PATIENT].to_numpy(), smallest_cell):
                columns.append(column.model_copy(update={"name": prefix + column.name}))
        rules += [rule for child in request.tables.values() for rule in child.rules]
    return CohortFacts(
        rows=len(train.rows) + len(holdout.rows),
        patients=train.patient_count + holdout.patient_count,
        opted_out=table.opted_out,
        train_rows=len(train.rows),
        train_patients=train.patient_count,
        holdout_rows=len(holdout.rows),
        holdout_patients=holdout.patient_count,
        split_by=cohort_split.split_by,
        target=table.schema.target,
        task=table.schema.task,
        columns=tuple(columns),
        tables=tables,
        clinical_rules=tuple(map(describe, rules)),
        rule_forms=tuple(map(form_of, rules)),
        fingerprint=table.fingerprint,
        simulated=request.simulated,
    )


def _treatments(
    table: Table, train: pd.DataFrame, patients: np.ndarray, smallest_cell: int
) -> list[ColumnTreatment]:
    domains = learn_domains(train, patients, table.schema, smallest_cell)
    changed = clean(train, table.schema, domains).changed
    pooled = {
        name: len(set(train[name].dropna()) - set(domain.categories))
        for name, domain in domains.items()
        if domain.categories is not None
    }
    return [
        column.model_copy(
            update={
                "pooled_categories": pooled.get(column.name, 0),
                "changed_cells": int(changed.get(column.name, 0)),
            }
        )
        for column in table.treatments
    ]


def _table_facts(table: Table) -> Iterator[TableFacts]:
    if table.linked:
        histories = table.linked.histories
        for part in (part for part in histories.tables if part.name == part.file):
            rows = sum(len(histories.rows[t.name]) for t in histories.tables if t.file == part.file)
            shared = {"name", "owner", "repeats", "time", "after", "until"}
            constant = part.constant if part.repeats else ()
            yield TableFacts(rows=rows, constant=constant, **part.model_dump(include=shared))


def _side(table: Table, chosen: np.ndarray, first_patient: int) -> Side:
    """The chosen rows in an order of their own, so that the file's order changes nothing."""
    rows, keys = table.rows[chosen], np.asarray(table.patient_keys, dtype=object)[chosen]
    patients = pd.factorize(pd.util.hash_array(keys), sort=True)[0] + first_patient
    content = pd.util.hash_pandas_object(rows, index=False).to_numpy()
    order = np.lexsort((content, patients))
    histories = table.linked.histories.of(np.flatnonzero(chosen)[order]) if table.linked else None
    return Side(rows.iloc[order].reset_index(drop=True), keys[order], patients[order], histories)
