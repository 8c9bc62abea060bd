import gzip
import os
import sys
import zipfile
from datetime import date
from unittest.mock import MagicMock

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest
import sqlalchemy
import xlwt

from gatekeeper.core.errors import InputError
from gatekeeper.core.request import ColumnSpec, Database, Source
from gatekeeper.formats.parse import parse
from gatekeeper.formats.reading import database, limits
from gatekeeper.formats.reading.sources import open_source

POSTGRES = os.environ.get("GATEKEEPER_TEST_DATABASE_URL")
TABLE = pd.DataFrame(
    {
        "ward": ["Gefäß", "Neuro", None, "Neuro"],
        "zip": ["01067", "80331", "04109", "80331"],
        "age": [71, 84, 65, 90],
        "lab": [1.234, None, 2.125, 0.875],
        "seen": [date(2024, 3, 4), date(2024, 4, 3), date(2023, 12, 1), date(2023, 1, 2)],
    }
)


def write_xls(path):
    book = xlwt.Workbook()
    sheet, day = book.add_sheet("stays"), xlwt.easyxf(num_format_str="DD.MM.YYYY")
    for row, cells in enumerate([TABLE.columns, *TABLE.to_numpy()]):
        for place, cell in enumerate(cells):
            if pd.notna(cell):
                sheet.write(row, place, cell, *[day] * isinstance(cell, date))
    book.save(path)


WRITERS = {
    "xlsx": lambda path: TABLE.to_excel(path, index=False, startrow=2, startcol=1),
    "xls": write_xls,
    "parquet": lambda path: TABLE.astype({"lab": "float32", "ward": "category"}).to_parquet(path),
    "sav": lambda path: pyreadstat.write_sav(TABLE, path),
    "zsav": lambda path: pyreadstat.write_sav(TABLE, path, compress=True),
    "dta": lambda path: pyreadstat.write_dta(TABLE, path),
    "old.dta": lambda path: TABLE.astype(
        {"lab": "float32", "ward": "category", "seen": "M8[ns]"}
    ).to_stata(path, write_index=False, convert_dates={"seen": "td"}),
    "xpt": lambda path: pyreadstat.write_xport(TABLE, path),
}


def read(path, **settings):
    return parse(Source(path=str(path), **settings))


@pytest.fixture
def expected(tmp_path):
    TABLE.to_csv(tmp_path / "table.csv", index=False)
    return read(tmp_path / "table.csv")


@pytest.mark.parametrize("suffix", WRITERS)
def test_every_format_gives_the_table_of_the_csv(tmp_path, expected, suffix):
    WRITERS[suffix](path := tmp_path / f"table.{suffix}")
    parsed = read(path.rename(tmp_path / "misnamed.txt"))
    pd.testing.assert_frame_equal(parsed.rows, expected.rows)
    assert parsed.fingerprint == expected.fingerprint


@pytest.mark.parametrize("suffix", WRITERS)
def test_half_a_file_is_refused(tmp_path, suffix):
    WRITERS[suffix](path := tmp_path / f"table.{suffix}")
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match="damaged, incomplete"):
        read(path)


def test_a_workbook_with_two_tables_asks_for_the_sheet(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
        TABLE.to_excel(book, sheet_name="2023", index=False)
        TABLE[:3].to_excel(book, sheet_name="2024", index=False)
    with pytest.raises(InputError, match=r"2 sheets.*`sheet`.*2023, 2024"):
        read(path)
    assert len(read(path, sheet="2024").rows) == 3


def test_excel_cells_are_read_as_they_show(tmp_path):
    book = openpyxl.Workbook()
    for row in (["zip", "lab"], [1067, 0.1 + 0.2], [80331, "#DIV/0!"]):
        book.active.append(row)
    book.active["A2"].number_format = "00000"
    book.save(tmp_path / "book.xlsx")
    rows = read(tmp_path / "book.xlsx").rows.fillna(-1)
    assert rows.to_numpy().tolist() == [["01067", 0.3], ["80331", -1]]


def test_styled_empty_cells_add_neither_columns_nor_rows(tmp_path):
    sheet = (book := openpyxl.Workbook()).active
    for number, row in enumerate((["a", "b"], [1, 2], [3, 4]), 1):
        sheet.append(row)
        sheet.cell(number, 16_384).number_format = "0.00"
    sheet["XFD1048576"].number_format = "0.00"
    book.save(tmp_path / "book.xlsx")
    rows = open_source(Source(path=str(tmp_path / "book.xlsx"))).rows
    assert [len(row) for row in rows] == [2, 2, 2]


def test_value_labels_count_only_where_every_code_has_one(tmp_path):
    pyreadstat.write_sav(
        pd.DataFrame({"sex": [1, 2, 1], "pain": [0, 4, 99]}),
        tmp_path / "table.sav",
        variable_value_labels={"sex": {1: "male", 2: "female"}, "pain": {0: "none"}},
        missing_ranges={"pain": [99]},
    )
    rows = read(tmp_path / "table.sav").rows.fillna(-1)
    assert rows.to_numpy().tolist() == [["male", 0], ["female", 4], ["male", -1]]


def zip_bomb(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", bytes(2 * limits.SMALL_BYTES))


def far_cell(path):
    book = openpyxl.Workbook()
    book.active.append(["a", "b"])
    book.active["XFD1048576"] = 1
    book.save(path)


TOO_LARGE = {
    "times its size": lambda p: p.write_bytes(gzip.compress(b"1,2\n" * limits.SMALL_BYTES, 1)),
    "200 times": zip_bomb,
    "2,000 columns": far_cell,
    "limit of 2,000 columns": lambda p: p.write_text("a," * 3000 + "\n" + "1," * 3000),
    "characters": lambda p: p.write_text("a,b\n1," + "x" * 150_000),
    "rows": lambda p: pq.write_table(pa.table({"a": pa.nulls(limits.ROWS + 1, pa.int8())}), p),
}


@pytest.mark.parametrize("limit", TOO_LARGE)
def test_past_a_limit_the_message_names_it(tmp_path, limit):
    TOO_LARGE[limit](tmp_path / "table")
    with pytest.raises(InputError, match=limit):
        read(tmp_path / "table")


@pytest.fixture(params=["sqlite", "postgresql"])
def query(request, tmp_path, monkeypatch):
    url = f"sqlite:///{tmp_path}/ward.db" if request.param == "sqlite" else POSTGRES
    if not url:
        pytest.skip("no PostgreSQL: GATEKEEPER_TEST_DATABASE_URL is not set")
    engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)
    TABLE.to_sql("gatekeeper_test_stays", engine, index=False, if_exists="replace")
    monkeypatch.setenv("WARD_URL", url)
    return lambda text, *columns: parse(
        Source(database=Database(url_env="WARD_URL", query=text)), *columns
    )


def test_a_query_gives_the_table_of_the_csv(query, expected):
    parsed = query("select * from gatekeeper_test_stays where zip not like '%:x';")
    assert parsed.fingerprint == expected.fingerprint


@pytest.mark.parametrize(
    "text",
    [
        "select SECRET from {}",
        "delete from {}",
        "drop table {}",
        "select 1; commit; drop table {}",
        "with gone as (delete from {} returning *) select * from gone",
        "with a as (select 1) delete from {} returning *",
    ],
)
def test_a_query_changes_nothing_and_its_error_quotes_nothing(query, text):
    with pytest.raises(InputError) as caught:
        query(text.format("gatekeeper_test_stays"))
    assert "secret" not in str(caught.value).lower()
    assert len(query("-- all; of it\nselect *, ';' as mark from gatekeeper_test_stays").rows) == 4


def test_a_query_may_have_semicolons_around_it_and_names_in_another_case(query):
    text = ';with a as (select age as "AGE" from gatekeeper_test_stays) select * from a; -- end'
    assert list(query(text).rows) == ["AGE"]
    assert list(query(text, {"age": ColumnSpec(type="integer")}).rows) == ["age"]


def test_a_single_precision_number_gains_no_digits(query):
    widened = [float(np.float32(number)) for number in (36.6, -0.1)]
    rows = query(
        f"select cast({widened[0]} as double precision) as a, 1234567.25 as b "
        f"union all select {widened[1]}, 0.5"
    ).rows
    assert rows.to_numpy().tolist() == [[36.6, 1234567.25], [-0.1, 0.5]]


def test_sqlite_is_opened_read_only_and_never_created(tmp_path, monkeypatch):
    url = sqlalchemy.make_url(f"sqlite:///{tmp_path}/a ward #1.db")
    monkeypatch.setenv("WARD_URL", f"sqlite:///{tmp_path}/a ward #1.db")
    with pytest.raises(InputError, match="cannot be reached"):
        database.connect("WARD_URL")
    assert not list(tmp_path.iterdir())
    TABLE.to_sql("s", sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool))
    with database.connect("WARD_URL") as connection, pytest.raises(Exception, match="readonly"):
        connection.exec_driver_sql("drop table s")


def test_sql_server_is_told_that_the_connection_only_reads(monkeypatch):
    driver = MagicMock(version="5.1.0", paramstyle="qmark", **{"connect.side_effect": KeyError})
    driver.Error = OSError
    monkeypatch.setitem(sys.modules, "pyodbc", driver)
    monkeypatch.setenv("WARD_URL", "mssql+pyodbc://it@ward?autocommit=true")
    with pytest.raises(KeyError):
        database.connect("WARD_URL")
    told = driver.connect.call_args.kwargs
    assert told == {"readonly": True, "ApplicationIntent": "ReadOnly", "autocommit": False}


@pytest.mark.parametrize(
    ("backend", "text", "reads"),
    [
        ("mssql", "select [update], 'delete' from s;", True),
        ("mssql", ";WITH a AS (select top 5 * from s with (nolock)) select * from a", True),
        ("mysql", "# don't; drop\nselect TRUNCATE(x, 1), INSERT(a, 1, 2, 'b') from s", True),
        ("oracle", "select q'[it's; so]' from dual union select a from s", True),
        ("db2", "select a from s", True),
        ("mssql", "select 1 drop table s commit", False),
        ("mssql", "select * into copy from s", False),
        ("mssql", "with a as (select 1 as b) delete from s", False),
        ("mssql", "exec tidy", False),
        ("mysql", "select 1; drop table s", False),
        ("mariadb", "select * from s /*!50000 into outfile 'x' */", False),
        ("oracle", "truncate table s", False),
    ],
)
def test_other_databases_get_one_select_and_nothing_else(backend, text, reads):
    if reads:
        assert text.strip(";").endswith(database._one_select(text, backend))
    else:
        with pytest.raises(InputError, match="could change the database"):
            database._one_select(text, backend)


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("", "is not set"),
        ("SECRET", "does not hold a SQLAlchemy URL"),
        ("postgresql+psycopg://it:SECRET@/ward?host={}", "cannot be reached"),
    ],
)
def test_a_bad_url_is_never_repeated(monkeypatch, tmp_path, url, cause):
    monkeypatch.setenv("WARD_URL", url.format(tmp_path))
    with pytest.raises(InputError, match=cause) as caught:
        parse(Source(database=Database(url_env="WARD_URL", query="select 1")))
    assert "SECRET" not in str(caught.value)
