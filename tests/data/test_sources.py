"""What a source hides: dates stored as numbers, labels, hidden rows, and a lost header."""

from datetime import timedelta

import openpyxl
import pandas as pd
import pyreadstat
import pytest
import xlwt

from gatekeeper.core.errors import InputError
from gatekeeper.core.request import ColumnSpec, Source
from gatekeeper.drafting.propose.roles import suggest
from gatekeeper.formats.parse import parse

BORN = pd.Timestamp("1951-07-01")
DAYS = (BORN - pd.Timestamp("1960-01-01")).days
SPSS_SECONDS = (BORN.toordinal() - 577_735) * 86_400  # since 14 October 1582
WRITERS = {"dta": pyreadstat.write_dta, "xpt": pyreadstat.write_xport, "sav": pyreadstat.write_sav}


def read(path, columns=None, **settings):
    return parse(Source(path=str(path), **settings), columns)


@pytest.mark.parametrize(
    ("suffix", "displays", "number"),
    [
        ("dta", "%td %tdDD/NN/CCYY %-tdMonth_dd,_CCYY %dD_m_Y", DAYS),
        ("dta", "%tc %tcDDmonCCYY_HH:MM %tCCCYY.NN.DD", DAYS * 86_400_000),
        ("dta", "%tm %tmMon_CCYY", -102),
        ("dta", "%tq", -34),
        ("dta", "%th", -17),
        ("xpt", "DATE9. EURDFDD10. DEUDFWDX18. WORDDATE18. MONYY7. NLDATE20. YYQ6. JULIAN7.", DAYS),
        ("xpt", "DATETIME20. DTDATE9. E8601DN10. EURDFDT20. NLDATM30.", DAYS * 86_400),
        ("sav", "EDATE10 MOYR8 QYR8 WKYR10 DATETIME20", SPSS_SECONDS),
    ],
)
def test_a_date_is_one_in_every_display_format(tmp_path, suffix, displays, number):
    formats = {f"birth_{place}": display for place, display in enumerate(displays.split())}
    rows = pd.DataFrame({"n": [1, 2]} | dict.fromkeys(formats, (float(number), None)))
    WRITERS[suffix](rows, tmp_path / "table", variable_format=formats)
    parsed = read(tmp_path / "table")
    suggested = suggest(parsed.rows, parsed.types)
    for name in formats:
        assert parsed.rows[name].tolist() == [BORN, pd.NaT], formats[name]
        assert suggested[name].spec.coarsen.to == "year"


MINUTES = [5, 485, 1440, 1565, 4321, 100_000]


def write_durations(path, suffix, display):
    if suffix == "parquet":
        pd.DataFrame({"wait": [timedelta(minutes=m) for m in MINUTES]}).to_parquet(path)
    elif suffix == "xls":
        sheet = (book := xlwt.Workbook()).add_sheet("waits")
        for row, cell in enumerate(["wait", *(m / 1440 for m in MINUTES)]):
            sheet.write(row, 0, cell, xlwt.easyxf(num_format_str=display))
        book.save(path)
    elif suffix == "xlsx":
        sheet = (book := openpyxl.Workbook()).active
        for row, cell in enumerate(["wait", *(m / 1440 for m in MINUTES)], 1):
            sheet.cell(row, 1, cell).number_format = display
        book.save(path)
    else:
        rows = pd.DataFrame({"wait": MINUTES}) * (60_000.0 if suffix == "dta" else 60.0)
        WRITERS[suffix](rows, path, variable_format={"wait": display})


@pytest.mark.parametrize(
    "way",
    [
        "sav=DTIME11",
        "sav=TIME8",
        "xpt=TIME8.",
        "xpt=HHMM5.",
        "dta=%tcHH:MM",
        "xls=[h]:mm",
        "xls=h:mm",
        "xlsx=[h]:mm",
        "xlsx=[mm]:ss",
        "xlsx=hh:mm:ss",
        "parquet=",
    ],
)
def test_a_duration_keeps_its_whole_days(tmp_path, way):
    write_durations(tmp_path / "table", *way.split("="))
    assert read(tmp_path / "table").rows["wait"].tolist() == MINUTES


def test_a_moment_in_a_clock_format_is_no_duration(tmp_path):
    rows = pd.DataFrame({"n": [1], "seen": [(DAYS * 86_400 + 29_100) * 1000.0]})
    pyreadstat.write_dta(rows, tmp_path / "table", variable_format={"seen": "%tcHH:MM"})
    assert read(tmp_path / "table").rows["seen"].tolist() == ["08:05:00"]


def test_weeks_are_dates_and_other_formats_stay_numbers(tmp_path):
    formats = {"week": "%tw", "year": "%ty", "dose": "%9.0g"}
    rows = pd.DataFrame({"week": [53.0], "year": [1951.0], "dose": [3.0]})
    pyreadstat.write_dta(rows, tmp_path / "table", variable_format=formats)
    assert read(tmp_path / "table").rows.iloc[0].tolist() == [pd.Timestamp("1961-01-08"), 1951, 3]


@pytest.mark.parametrize("suffix", ["sav", "dta"])
def test_labels_are_kept_and_no_row_decides_how_a_declared_column_is_spelled(tmp_path, suffix):
    def written(sex):
        WRITERS[suffix](
            pd.DataFrame({"sex": sex, "pain": [0, 4, 4], "age": 70}),
            tmp_path / "table",
            column_labels={"sex": "Sex at birth", "pain": "Pain, 0 to 10"},
            variable_value_labels={"sex": {1: "male", 2: "female"}, "pain": {0: "none"}},
        )
        return tmp_path / "table"

    labels = read(written([1, 2, 1])).labels
    assert {name: (c.title, c.values, c.applied) for name, c in labels.items()} == {
        "sex": ("Sex at birth", {"1": "male", "2": "female"}, True),
        "pain": ("Pain, 0 to 10", {"0": "none"}, False),
    }
    declared = {"sex": ColumnSpec(type="category")}
    assert read(written([1, 2, 9]), declared).rows["sex"].tolist() == ["male", "female", "9"]
    declared = {"sex": ColumnSpec(type="category", public={"categories": [1, 2]})}
    assert read(written([1, 2, 1]), declared).rows["sex"].tolist() == ["1", "2", "1"]


CONSENTS = [["age", "name", "consent"], [70, "a", "yes"], [71, "b", "no"], [72, "c", "no"]]


def hiding_xlsx(path):
    book = openpyxl.Workbook()
    for row in CONSENTS:
        book.active.append(row)
    for number in (3, 4):
        book.active.row_dimensions[number].hidden = True
    for letter in "BK":
        book.active.column_dimensions[letter].hidden = True
    book.save(path)


def hiding_xls(path):
    book = xlwt.Workbook()
    sheet = book.add_sheet("stays")
    for row, cells in enumerate(CONSENTS):
        for place, cell in enumerate(cells):
            sheet.write(row, place, cell)
    sheet.row(2).hidden = sheet.row(3).hidden = sheet.col(1).hidden = True
    book.save(path)


@pytest.mark.parametrize("write", [hiding_xlsx, hiding_xls])
def test_hidden_rows_and_columns_get_a_note(tmp_path, write):
    write(tmp_path / "book")
    parsed = read(tmp_path / "book")
    rows, columns = (note.cause for note in parsed.notes)
    assert "2 hidden rows" in rows and "1 hidden column (B)" in columns
    assert parsed.rows.shape == (3, 3)


PEOPLE = "Anna Weber,{},Neuro,Neuro\nKlaus Koch,{},Cardio,Ortho\nIda Roth,{},Eye,Cardio\n"


@pytest.mark.parametrize(
    "cells",
    [
        ("weber@example.org", "k.koch@example.org", "ida2@example.org"),
        ("P00017", "P00233", "P00005"),
        ("1951-07-01", "1948-03-02", "1960-12-24"),
    ],
)
def test_a_lost_header_is_noticed_without_a_request(tmp_path, cells):
    (tmp_path / "table.csv").write_text(PEOPLE.format(*cells))
    with pytest.raises(InputError, match="Row 1 holds values") as refusal:
        read(tmp_path / "table.csv")
    assert "Weber" not in str(refusal.value) and cells[0] not in str(refusal.value)


@pytest.mark.parametrize("settings", [{}, {"header_row": 1}])
def test_with_a_request_even_a_row_of_plain_words_is_never_quoted(tmp_path, settings):
    (tmp_path / "table.csv").write_text(PEOPLE.format("Ulm", "Bonn", "Kiel"))
    declared = dict.fromkeys(("name", "town", "ward", "then"), ColumnSpec(type="category"))
    with pytest.raises(InputError, match="lacks 4 of the request's 4 column names") as refusal:
        read(tmp_path / "table.csv", declared, **settings)
    assert not any(value in str(refusal.value) for value in ("Weber", "Ulm", "Neuro"))


def test_names_that_look_like_values_are_a_header(tmp_path):
    (tmp_path / "table.csv").write_text("smoker,Q1,age,2024\nsmoker,A1,70,3\nnever,B2,71,4\n")
    assert list(read(tmp_path / "table.csv").rows) == ["smoker", "Q1", "age", "2024"]
