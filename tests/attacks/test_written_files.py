"""The last check reads the released bytes, and trusts neither roles nor types."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.untidy_cohorts import ID_SPELLINGS, repeated, ward
from gatekeeper.core.decision import replay
from gatekeeper.core.request import Output
from gatekeeper.core.schema import Column, Schema
from gatekeeper.evaluation.attacks.written_files import WrittenFile, check_written
from gatekeeper.formats.dialect import Dialect
from gatekeeper.formats.write import write_release
from gatekeeper.pipeline import last_check
from tests.pipeline.ward import Ward, failed_rules, fresh, verdicts

TYPES = {"f": "number", "O": "category", "M": "datetime"}
GERMAN = Dialect(delimiter=";", decimal=",", date_format="%d.%m.%Y", encoding="cp1252")


def cohort(seed, patients=1500):
    rng = np.random.default_rng(seed)
    seen = pd.Timestamp("2024") + pd.to_timedelta(rng.integers(0, 3 * 10**7, patients), "s")
    tariffs = np.random.default_rng(0).lognormal(8, 1, 900).round(2)
    rows = ward(patients, rng).drop(columns="person").astype({"age": float, "y": str})
    return rows.assign(
        seen=seen, cost=rng.lognormal(8, 1, patients).round(2), tariff=rng.choice(tariffs, patients)
    )


def flagged(folder, rows, real, patients=None, identifiers=(), format="csv"):
    columns = [Column(name=name, type=TYPES[rows[name].dtype.kind]) for name in rows]
    schema = Schema(columns=columns, target="y", task="binary")
    dialect = GERMAN if format == "csv" else Dialect()
    path = write_release(rows, schema, Output(format=format, dialect="source"), dialect, folder)
    patients = np.arange(len(real)) if patients is None else patients
    return check_written([WrittenFile(path, dialect, schema, real, patients)], identifiers, 5).parts


@pytest.mark.parametrize("format", ["csv", "xlsx", "parquet"])
def test_a_few_patients_values_are_found_and_fresh_patients_pass(tmp_path, format):
    real, rows = cohort(1), cohort(2)
    real.loc[0, "area"] = "=Hütte"
    assert flagged(tmp_path, rows, real, format=format) == {}
    rows.loc[:39, ["seen", "cost", "area"]] = real.loc[:39, ["seen", "cost", "area"]]
    found = flagged(tmp_path, rows, real, format=format)
    assert found.keys() == {"seen", "cost", "area"} and (found["seen"], found["area"]) == (40, 1)


def test_one_patients_value_is_found_however_many_rows_they_have(tmp_path):
    real, rows, patients = cohort(1), cohort(2), np.arange(1500)
    patients[:200] = 0
    real.loc[:199, "age"] = 37
    real["cost"] = real["cost"] + np.random.default_rng(0).random(1500).round(7)
    real.loc[:199, "cost"] = 2345.6789012
    assert flagged(tmp_path, rows, real, patients) == {}
    rows.loc[:149, "age"], rows.loc[:11, "cost"] = 37, 2345.6789012
    assert flagged(tmp_path, rows, real, patients) == {"age": (rows["age"] == 37).sum(), "cost": 12}


@pytest.mark.parametrize("spelling", ID_SPELLINGS)
def test_an_id_that_the_request_releases_is_found_although_its_rows_count_as_many(
    tmp_path, spelling
):
    rng = np.random.default_rng(0)
    real = repeated(ward(400, rng), rng)
    real = pd.concat([real, *[real.head(1)] * 30], ignore_index=True).astype(
        {"age": float, "y": str}
    )
    ids = real.pop("person").map(ID_SPELLINGS[spelling])
    real["v1"] = ids if spelling in ("prefixed", "hashed") else ids.astype(float)
    rows = cohort(2, 600)[real.columns[:-1]].assign(v1=real["v1"].head(1))
    assert flagged(tmp_path, rows, real) == {"v1": 1}


def test_identifiers_are_found_in_a_column_that_the_real_rows_lack(tmp_path):
    real, rows = cohort(1), cohort(2)
    known = {"Jane Doe", *map(str, range(1, 1500)), *map(str, range(70_000, 99_000, 10))}
    rows["note"], rows["key"] = "none", np.arange(200_000.0, 201_500)
    assert flagged(tmp_path, rows, real, identifiers=known) == {}
    rows.loc[3, "note"], rows.loc[:19, "key"] = "JANE DOE", np.arange(70_000.0, 70_200, 10)
    assert flagged(tmp_path, rows, real, identifiers=known) == {"note": 1, "key": 20}


def test_a_file_that_fails_gives_way_to_the_next_candidate(tmp_path, monkeypatch):
    hospital, written = Ward(tmp_path, monkeypatch), []
    secret = pd.read_csv(hospital.data)["patient_id"][0]

    def faulty_at_first(rows, *where):
        written.append(rows)
        return write_release(rows.assign(ward=secret) if len(written) == 1 else rows, *where)

    monkeypatch.setattr(last_check, "write_release", faulty_at_first)
    hospital.models(one=fresh, other=fresh)
    run = hospital.run(ranking="full")
    first, second = sorted(verdicts(run), key=verdicts(run).get)
    assert failed_rules(run, first) == {"rare_values"} and run.record.decision.selected == second
    assert secret not in run.file.read_text() and replay(run.record) == []
