"""One table in every ordinary spelling, and a message for what cannot be known."""

import gzip

import numpy as np
import pandas as pd
import pytest
import yaml

from gatekeeper.core.errors import InputError
from gatekeeper.core.request import Source
from gatekeeper.formats.documents import load_request
from gatekeeper.formats.parse import parse
from tests.commands import gatekeeper

CLEAN = """ward,zip,cost,seen,fell,test
Gefäß,01067,1234.5,2024-03-14,yes,None
Neuro,80331,,2024-04-03,no,>7
Gefäß,04109,20.25,2023-12-01,no,None
Neuro,80331,7,,yes,Norm
"""
GERMAN = """ward;zip;cost;seen;fell;test
Gefäß;01067;1.234,5;14.03.2024;ja;None
Neuro;80331;k.A.;03.04.2024;Nein;>7
Gefäß;04109;20,25;01.12.2023;NEIN;None
Neuro;80331;7;k.A.;Ja;Norm
"""
HEADER, *ROWS = CLEAN.splitlines()
SPELLINGS = {
    "tabs": CLEAN.replace(",", "\t"),
    "gzip": gzip.compress(CLEAN.encode()),
    "bom": CLEAN.encode("utf-8-sig"),
    "old line ends": CLEAN.replace("\n", "\r"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "german": GERMAN,
    "german windows": GERMAN.replace("\n", "\r\n"),
    "decomposed": CLEAN.replace("ä", "a\u0308"),
    "thousands": CLEAN.replace("1234.5", '"1,234.5"'),
    "padded": CLEAN.replace(",", " ,  "),
    "empty rows": CLEAN.replace("\n", "\n\n,,,,,\n"),
    "title": f"Ward extract, March\n\n{CLEAN}",
    "units": "\n".join([HEADER, ",,EUR,day,,", *ROWS]),
    "total": f"{CLEAN}Total,,1261.75,,,\n",
    "row numbers": "\n".join([f",{HEADER}", *(f"{n},{row}" for n, row in enumerate(ROWS))]),
    "row names of R": "\n".join([HEADER, *(f"{n},{row}" for n, row in enumerate(ROWS))]),
    "question marks": CLEAN.replace(",,", ",?,"),
    "NA": CLEAN.replace(",,", ",NA,"),
    "any case": CLEAN.replace("yes", "YES", 1).replace("no", "No", 1),
    "day first": GERMAN.replace(".20", "/20").replace(".0", "/0").replace(".12", "/12"),
}


@pytest.fixture
def read(tmp_path):
    def read(content, **settings):
        path = tmp_path / "table.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return parse(Source(path=str(path), **settings))

    return read


def test_the_clean_table_has_the_right_values(read):
    parsed = read(CLEAN)
    assert " ".join(parsed.types.values()) == "category category number date boolean category"
    first = ["Gefäß", "01067", 1234.5, pd.Timestamp("2024-03-14"), "yes", "None"]
    assert parsed.rows.iloc[0].tolist() == first
    assert parsed.rows.isna().sum().tolist() == [0, 0, 1, 1, 0, 0]


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_one_fingerprint(read, spelling):
    assert read(SPELLINGS[spelling]).fingerprint == read(CLEAN).fingerprint


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-be", "mac-roman"])
def test_another_encoding_is_asked_for_and_never_guessed(read, encoding):
    with pytest.raises(InputError, match="`encoding"):
        read(CLEAN.encode(encoding))
    assert read(CLEAN.encode(encoding), encoding=encoding).fingerprint == read(CLEAN).fingerprint


def test_init_writes_down_what_it_worked_out(tmp_path):
    data, request = tmp_path / "table.csv", tmp_path / "request.yaml"
    data.write_text(f"Ward extract\n\n{GERMAN}", encoding="cp1252")
    gatekeeper("init", data, "--encoding", "cp1252", "-o", request)
    source = yaml.safe_load(request.read_text())["data"]
    assert source == {
        "path": "table.csv", "encoding": "cp1252", "delimiter": ";", "header_row": 3,
        "decimal": ",", "date_order": "dmy",
    }  # fmt: skip
    # A later extract that proves neither its decimal sign nor its order of dates reads alike.
    data.write_text("Ward extract\n\ncost;seen\n1.234;03/04/2024\n")
    later = parse(Source(**source | {"path": str(data)})).rows
    assert later.iloc[0].tolist() == [1234, pd.Timestamp("2024-04-03")]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"a: " + b"[" * 40 + b"]" * 40, "nested deeper than 30"),
        (b"a: " + b"[" * 600, "nested deeper than 30"),
        (b"a: b\0", "control character U+0000"),
        (b"a: !!int b", "its YAML tag"),
        ("a: ä".encode("cp1252"), "not UTF-8"),
    ],
    ids=lambda given: str(given)[:20],
)
def test_a_broken_request_is_blamed_on_its_cause(tmp_path, content, cause):
    (tmp_path / "request.yaml").write_bytes(content)
    with pytest.raises(InputError) as caught:
        load_request(tmp_path / "request.yaml")
    assert cause in str(caught.value) and ("UTF-8" in str(caught.value)) == ("UTF-8" in cause)


def test_another_value_gives_another_fingerprint(read):
    assert read(CLEAN.replace("20.25", "20.26")).fingerprint != read(CLEAN).fingerprint


def column(*cells):
    return "".join(f"{cell};r{row}\n" for row, cell in enumerate(["x", *cells]))


@pytest.mark.parametrize(
    ("content", "cause", "setting", "first"),
    [
        (
            column("03/04/2024", "05/06/2024"),
            "`x` has 2 cells",
            {"date_order": "dmy"},
            "2024-04-03",
        ),
        (
            column("03/04/2024", "05/06/2024"),
            "`x` has 2 cells",
            {"date_order": "mdy"},
            "2024-03-04",
        ),
        (column("14.03.31", "14.03.50"), "`x` has 2 cells", {"last_year": 2026}, "1931-03-14"),
        (column("1.234", "2.500"), "`x` has 2 cells", {"decimal": ","}, "1234.0"),
        (column("2023-02-30", "2023-02-01"), "`x` has 1 cell", {"unreadable": "gap"}, "NaT"),
        (column("clotted", *range(10, 30)), "`x` has 1 cell", {"unreadable": "gap"}, "nan"),
        ("x,x\n1,2\n3,4\n", "2 columns `x`", {"duplicate_headers": "number"}, "1.0"),
    ],
)
def test_what_is_ambiguous_names_the_column_the_count_and_the_setting(
    read, content, cause, setting, first
):
    with pytest.raises(InputError, match=f"{cause}.*{next(iter(setting))}"):
        read(content)
    assert str(read(content, **setting).rows["x"][0]).startswith(first)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ("a,b\n", "no rows"),
        ("1,2\n3,4\n", "where the column names should be"),
        ("a,b\n1,2\n3,4\n5,6\n7,8\n3,SECRET,5\n", "More cells than the header has: 1 row"),
        ('a,b\n1,2\n3,"SECRET\n', "never closes"),
        ("a,b\n1,SECRET\0\n", "Line 2 holds a NUL.*again.$"),
        ("a,b\n" + "1,2\n" * 600_000 + "\0" * 9, "Line 600,002 holds a NUL"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "damaged or incomplete"),
    ],
    ids=lambda given: str(given)[:20],
)
def test_a_broken_file_is_named_without_a_value(read, content, cause):
    with pytest.raises(InputError, match=cause) as caught:
        read(content)
    assert "SECRET" not in str(caught.value)


@pytest.mark.parametrize(
    ("content", "note"),
    [
        (column("Neuro", "NEURO", "Surgery"), "1 label that another repeats"),
        (column(45000, 45123).replace("x", "visit_date"), "a spreadsheet's dates"),
    ],
)
def test_what_may_mean_more_gets_a_note(read, content, note):
    assert note in " ".join(map(str, read(content).notes))


def test_a_name_alone_sets_no_type(read):
    parsed = read("date,is_ill,count\n1.5,mild,2024-01-02\n2.5,grave,2024-01-03\n")
    assert list(parsed.types.values()) == ["number", "category", "date"]
    assert np.array_equal(parsed.rows["date"], [1.5, 2.5])
