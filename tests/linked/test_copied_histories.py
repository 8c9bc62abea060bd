"""The search for copied runs, on tables of several shapes. `test_release` has it in an audit."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.copied_histories import clinic, trips
from gatekeeper.cohort.cohort import OWNER, PATIENT, Cohort, Layout
from gatekeeper.core.measurement import Finding
from gatekeeper.core.schema import Column, Schema
from gatekeeper.evaluation.attacks import linked_rows
from gatekeeper.evaluation.attacks.copied_histories import copied_histories, planted_runs
from gatekeeper.evaluation.trial import Split, Trial

PATIENTS, MEMBERS, ROWS = 1000, 800, 10


def wide(size, rng):
    return {"day": rng.integers(0, 2000, size)} | {f"x{n}": rng.normal(size=size) for n in range(9)}


def times_alone(size, rng):
    return {"day": rng.integers(0, 2000, size)}


def codes_without_a_time(size, rng):
    return {"code": rng.integers(0, 300, size).astype(str)}


def yearly_flags(size, rng):
    return {"day": np.arange(size) % ROWS, "ill": (rng.random(size) < 0.1).astype(int)}


def table_of(shape, patients, seed):
    cells = shape(patients * ROWS, np.random.default_rng(seed))
    rows = pd.DataFrame(cells | {PATIENT: np.arange(patients).repeat(ROWS)})
    return rows.sort_values([PATIENT, *{"day"} & set(cells)], ignore_index=True)


def cohort_of(rows):
    names = [name for name in rows if name != PATIENT]
    types = {name: "category" if name == "code" else "number" for name in names}
    table = Layout(
        name="events",
        file="events",
        table_schema=Schema(columns=tuple(Column(name=n, type=t) for n, t in types.items())),
        time="day" if "day" in rows else None,
        kind="code" if "code" in rows else None,
    )
    people = Cohort.flat(Schema(columns=()), pd.DataFrame(index=range(rows[PATIENT].max() + 1)))
    rows = rows.sort_values(PATIENT, kind="stable", ignore_index=True)
    return Cohort(
        (*people.tables, table), people.rows | {"events": rows.assign(**{OWNER: rows[PATIENT]})}
    )


def split_of(rows, folder):
    cohort, held_out = cohort_of(rows), np.arange(PATIENTS) >= MEMBERS
    settings = {"smallest_cell": 5, "seed": 0, "scratch": folder}
    return Split(cohort=cohort, held_out=held_out, schema=cohort.schema, **settings)


def test_runs_among_a_fresh_patients_results_are_found_and_fresh_patients_pass():
    found = trips(clinic(4000, 0), 4000, 0)
    assert found == dict.fromkeys(found, True) | {"fresh": False}


@pytest.mark.parametrize(
    ("shape", "length"), [(wide, 1), (wide, 6), (times_alone, 6), (codes_without_a_time, 9)]
)
def test_a_run_is_found_in_a_table_of_any_width(tmp_path, shape, length):
    real, fresh, rng = (
        table_of(shape, PATIENTS, 0),
        table_of(shape, MEMBERS, 1),
        np.random.default_rng(2),
    )
    runs = real[(real[PATIENT] < 30) & (real.index % ROWS >= ROWS - length)].copy()
    for name in runs.filter(like="x"):
        runs[name] += rng.normal(0, 0.05, len(runs))
    if "day" in runs and length > 1:
        runs["day"] -= 100 + runs[PATIENT]
    runs[PATIENT] += 400
    hosts = fresh[~fresh[PATIENT].isin(runs[PATIENT]) | (fresh.index % 3 == 0)]
    split = split_of(real, tmp_path)
    clean, leaking = (
        copied_histories(Trial(split=split, synthetic=cohort_of(rows)))
        for rows in (fresh, pd.concat([hosts, runs]))
    )
    assert not clean.lower and leaking.lower and leaking.drivers == ("events",)


@pytest.mark.parametrize("shape", [wide, yearly_flags])
def test_the_controls_runs_are_marked_only_where_they_tell_nobody_apart(tmp_path, shape):
    planted = planted_runs(split_of(table_of(shape, PATIENTS, 0), tmp_path), 0.1)
    assert planted.finding.lower and planted.marked == (shape is yearly_flags)


def test_a_crash_in_one_table_is_not_outranked_by_a_measured_finding(tmp_path, monkeypatch):
    split = split_of(table_of(times_alone, PATIENTS, 0), tmp_path)
    monkeypatch.setattr(linked_rows, "copied_histories", lambda trial: 1 / 0)
    measured = [Finding(rule=r, value=0.1, lower=0.1, upper=0.1) for r in ("copies", "rare_values")]
    copies, _ = linked_rows.with_linked_rows(measured, Trial(split=split, synthetic=split.members))
    assert copies.status == "failed"
