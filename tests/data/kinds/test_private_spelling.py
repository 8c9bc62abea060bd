"""One added patient does not change how a private file is spelled."""

import numpy as np
import openpyxl
import pandas as pd
import pyarrow.parquet as pq
import pyreadstat
import pytest

from gatekeeper.cohort.table import load_cohort
from gatekeeper.core.errors import InputError
from gatekeeper.core.request import Output, Request
from gatekeeper.synthesis.models.catalogue import CATALOGUE
from tests.data.kinds.hospital import drafted, synthetic, written

N = 600
TERMS = dict.fromkeys(("purpose", "recipient", "legal_basis", "ethics_reference"), "Test")
# By column: its type, the cohort's cells in turn, and the added patient's cell.
COLUMNS = {
    "y": ("boolean", ["0", "1"], "1"),
    "code": ("category", ["250.0", "401.0", "486.0"], "042.1"),
    "smoker": ("boolean", ["yes", "Y", "no", "no"], "Y"),
    "seen": ("date", ["2020-08-24", "2020-09-23"], "14.03.2020"),
    "dose": ("number", ["1", "2", "3"], "2,5"),
    "ward": ("category", ["1", "2"], "Gefäß"),
}


def request_for(path, types, output):
    columns = {name: {"type": type} for name, type in types.items()}
    return Request(data={"path": str(path)}, columns=columns, target="y", output=output, **TERMS)


def neighbours(folder, output):
    rows = pd.DataFrame({name: np.resize(cells, N) for name, (_, cells, _) in COLUMNS.items()})
    added = pd.DataFrame({name: [cell] for name, (_, _, cell) in COLUMNS.items()})
    for name, table in (("without", rows), ("with", pd.concat([rows, added]))):
        table.to_csv(folder / f"{name}.csv", index=False)
        types = {column: type for column, (type, _, _) in COLUMNS.items()}
        yield request_for(folder / f"{name}.csv", types, output)


def the_others_rows(request, folder):
    table = load_cohort(request)
    return written(request, table, table.rows[:N], folder, private=True).read_bytes()


@pytest.mark.parametrize(
    "output",
    [Output(), Output(dialect="source"), Output(format="xlsx"), Output(format="parquet")],
    ids=["csv", "dialect", "xlsx", "parquet"],
)
def test_a_code_a_date_or_a_word_for_yes_rewrites_no_other_row(tmp_path, output):
    without, with_them = (the_others_rows(r, tmp_path) for r in neighbours(tmp_path, output))
    assert without == with_them
    if output.format == "csv":
        assert without.splitlines()[1] == b"0,250,1,2020-08-24,1,1"


def test_a_code_without_its_spss_label_rewrites_no_other_row(tmp_path):
    files = []
    for added in ([], [3.0]):
        sex = [*np.resize([2.0, 1.0], N), *added]
        rows = pd.DataFrame({"y": np.resize([0, 1], len(sex)), "sex": sex})
        labels = {"sex": {1: "male", 2: "female"}}
        pyreadstat.write_sav(rows, tmp_path / "t.sav", variable_value_labels=labels)
        request = request_for(tmp_path / "t.sav", {"y": "boolean", "sex": "category"}, Output())
        files.append(the_others_rows(request, tmp_path))
    assert files[0] == files[1] and files[0].splitlines()[1] == b"0,female"


def test_a_draft_keeps_the_sources_words(tmp_path):
    rows = pd.DataFrame(
        {"y": ["ja", "nein"] * 300, "diag": ["250.0", "250.00", "486", "E11"] * 150}
    )
    lines = the_others_rows(drafted(rows, tmp_path)[0], tmp_path).splitlines()
    assert lines[1:3] == [b"ja,250.0", b"nein,250.00"]


@pytest.mark.parametrize(
    ("type", "cell", "added", "said"),
    [
        ("number", "1.234", "2,5", "99 cells.*decimal"),
        ("date", "03.04.2020", "03.14.2020", "100 cells.*date_order"),
    ],
)
def test_one_cell_does_not_decide_how_all_others_are_read(tmp_path, type, cell, added, said):
    cells = [cell] * 99 + [added]
    pd.DataFrame({"y": [0, 1] * 50, "x": cells}).to_csv(tmp_path / "t.csv", index=False)
    with pytest.raises(InputError, match=said):
        load_cohort(request_for(tmp_path / "t.csv", {"y": "boolean", "x": type}, Output()))


@pytest.mark.parametrize("model", [n for n, g in CATALOGUE.items() if g.differentially_private])
def test_neighbours_give_the_same_columns_types_and_spellings(tmp_path, monkeypatch, model):
    from gatekeeper.synthesis.models.private import dp_wgan, pate_gan

    # The spelling holds however little a model has learnt.
    monkeypatch.setitem(dp_wgan.PLANS, "quick", dp_wgan.Plan(3, 200))
    monkeypatch.setitem(pate_gan.PLANS, "quick", pate_gan.Plan(2, 25, 50))
    found = []
    for request in neighbours(tmp_path, Output(dialect="source")):
        table, rows = synthetic(request, model)
        csv, book, parquet = (
            written(request.model_copy(update={"output": output}), table, rows, tmp_path, True)
            for output in (request.output, Output(format="xlsx"), Output(format="parquet"))
        )
        cells = pd.read_csv(csv, dtype=str)
        assert set(cells["code"].dropna()) <= {"250", "401", "486", "Other (rare)"}
        assert set(cells["smoker"].dropna()) <= {"0", "1"}
        assert cells["seen"].dropna().str.fullmatch(r"\d{4}-\d\d-\d\d").all()
        sheet = openpyxl.load_workbook(book).active.iter_cols(min_row=2, values_only=True)
        stored = [{type(cell) for cell in column if cell is not None} for column in sheet]
        found.append((list(cells), pq.read_schema(parquet), stored))
    assert found[0] == found[1]
