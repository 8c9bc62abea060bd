"""What is done to synthetic rows before they leave: pooling, clinical rules and writing."""

import csv
from types import SimpleNamespace

import numpy as np
import openpyxl
import pandas as pd
import pytest

from gatekeeper.cohort.clean import clean, learn_domains
from gatekeeper.cohort.rules import enforce, violations
from gatekeeper.core.request import Output, Source
from gatekeeper.core.schema import Column, Schema
from gatekeeper.demo.falls import SCHEMA, simulate, write_demo
from gatekeeper.formats.codebook import WrittenTable, build_codebook
from gatekeeper.formats.dialect import Dialect
from gatekeeper.formats.documents import load_request
from gatekeeper.formats.parse import parse
from gatekeeper.formats.write import write_release

ROWS = simulate(1000, 0)[SCHEMA.names]
GERMAN = Dialect(encoding="cp1252", delimiter=";", decimal=",", date_format="%d.%m.%Y")


def test_cells_are_counted_by_patient():
    rows, patients = ROWS.copy(), np.maximum(np.arange(1000), 20)
    rows.loc[:20, ["diagnosis", "creatinine"]] = "ZZ9", 99.0
    cleaned = clean(rows, SCHEMA, learn_domains(rows, patients, SCHEMA, 5)).rows
    assert "ZZ9" not in set(cleaned["diagnosis"])
    assert (ROWS["creatinine"] >= cleaned["creatinine"].max()).sum() >= 4


def test_a_crowded_end_is_clipped_by_a_few_patients_only():
    days = pd.DataFrame({"days": [*range(7, 105), *range(111, 7000, 2)]}, dtype=float)
    schema = Schema(columns=(Column(name="days", type="integer"),))
    assert learn_domains(days, np.arange(len(days)), schema, 5)["days"].low == 20


def test_every_row_is_made_to_keep_the_rules(tmp_path):
    rules, rng = load_request(write_demo(tmp_path, 10, 0)).rules, np.random.default_rng(0)
    noise = ROWS.apply(lambda column: rng.permutation(column.to_numpy()))
    domains = learn_domains(ROWS, np.arange(1000), SCHEMA, 5)
    assert violations(ROWS, SCHEMA, rules) == 0 and violations(noise, SCHEMA, rules) > 900
    mended, _ = enforce(clean(noise, SCHEMA, domains).rows, SCHEMA, rules, domains, 0)
    stay = (mended["discharge_date"] - mended["admission_date"]).dt.days
    assert len(mended) == 1000 and stay.min() >= 0 and (stay == mended["length_of_stay"]).all()
    assert mended["psa"][mended["sex"] == "F"].isna().all()


@pytest.mark.parametrize(
    "output",
    [Output(), Output(dialect="source"), Output(format="xlsx"), Output(format="parquet")],
    ids=["csv", "dialect", "xlsx", "parquet"],
)
def test_a_release_reads_back_as_the_rows_that_were_audited(tmp_path, output):
    path = write_release(ROWS, SCHEMA, output, GERMAN, tmp_path)
    pd.testing.assert_frame_equal(parse(Source(path=str(path))).rows, ROWS)
    first = path.read_bytes()
    assert write_release(ROWS, SCHEMA, output, GERMAN, tmp_path).read_bytes() == first
    assert (b";" in first[:20]) == (output.dialect == "source") or output.format != "csv"


def test_excel_output_keeps_dates_around_1900(tmp_path):
    days = ["1899-12-31", "1900-01-01", "1900-02-28", "1900-03-01 08:05", "2024-02-29"]
    moments = pd.Series(pd.to_datetime(days, format="ISO8601"))
    rows = pd.DataFrame({"born": moments.dt.floor("D"), "seen": moments})
    schema = Schema(
        columns=[Column(name="born", type="date"), Column(name="seen", type="datetime")]
    )
    output = Output(format="xlsx")
    path = write_release(rows, schema, output, Dialect(), tmp_path)
    pd.testing.assert_frame_equal(parse(Source(path=str(path))).rows, rows)
    written = WrittenTable(path, schema, Dialect(), SimpleNamespace(treatments=(), labels={}))
    born, seen = build_codebook([written], output).package.resources[0].table_schema.fields
    assert (born.type, born.constraints.minimum, seen.type) == ("date", "1899-12-31", "datetime")


def test_no_cell_or_name_becomes_a_formula(tmp_path):
    labels = ["=1+1", "@SUM(A1)", "+cmd|x", "a;=1+1", "-", "-1.5", "++"]
    schema = Schema(columns=[Column(name="=x", type="category")], target="=x", task="multiclass")
    rows = pd.DataFrame({"=x": labels})
    with write_release(rows, schema, Output(), Dialect(), tmp_path).open() as file:
        written = [cell for (cell,) in csv.reader(file)]
    assert written == ["'=x", "'=1+1", "'@SUM(A1)", "'+cmd|x", "a;'=1+1", "-", "-1.5", "++"]
    book = write_release(rows, schema, Output(format="xlsx"), Dialect(), tmp_path)
    cells = openpyxl.load_workbook(book).active["A"]
    assert [(c.value, c.data_type) for c in cells] == [(text, "s") for text in ["=x", *labels]]
