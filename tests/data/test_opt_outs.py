"""Each line of an opt-out list is matched, reported by its number, or refused."""

import numpy as np
import openpyxl
import pandas as pd
import pytest

from gatekeeper.cohort.table import load_cohort
from gatekeeper.core.errors import InputError
from gatekeeper.core.request import Request

NUMBERS = [f"{number:06}" for number in range(1, 1101)]
CODES = [f"P0-{number}" for number in NUMBERS[:50]]
LONG = [str(number) for number in np.random.default_rng(0).integers(10**15, 9 * 10**15, 100)]


@pytest.fixture
def cohort(tmp_path):
    def load(content, ids=NUMBERS, column=None):
        rows = pd.DataFrame({"id": ids, "x": np.arange(len(ids)) % 7, "y": np.arange(len(ids)) % 2})
        rows.to_csv(tmp_path / "data.csv", index=False)
        if isinstance(content, str):
            (tmp_path / "list").write_bytes(content.encode())
        else:
            book = openpyxl.Workbook()
            for cell in content:
                book.active.append([cell])
            book.save(tmp_path / "list")
        number, known = {"type": "integer"}, {"type": "integer", "role": "quasi"}
        request = Request(
            data={"path": str(tmp_path / "data.csv")},
            columns={"id": {"type": "text", "role": "patient_id"}, "x": known, "y": number},
            target="y",
            opt_out={"path": str(tmp_path / "list"), "column": column},
            **dict.fromkeys(("purpose", "recipient", "legal_basis", "ethics_reference"), "Stated"),
        )
        table = load_cohort(request)
        kept = set(table.source.rows["id"])
        left = [place for place, written in enumerate(ids, 1) if written not in kept]
        assert table.opted_out == len(left) == len(ids) - len(table.rows)
        return left, " ".join(warning.cause for warning in table.warnings)

    return load


@pytest.mark.parametrize(
    ("content", "left"),
    [
        ("000003\n000016 Muster\n", [3, 16]),
        ("000003\n000016;Muster, Anna\n", [3, 16]),
        ("000003\n000016 (since 12.03.2024)\n", [3, 16]),
        ("000003\n'000012\n", [3, 12]),
        ('000003\n="000012"\n', [3, 12]),
        ("000003\n000016 000018\n", [3, 16, 18]),
        ("3, 16, 18\n", [3, 16, 18]),
        ("3\n1.015\n16.0\n", [3, 16, 1015]),
        ("000003\n000016\nid\n000018\n", [3, 16, 18]),
        ("000003\n000016\nID\n", [3, 16]),
        ("1;3\n2;16\nnr;id\n4;18\n", [3, 16, 18]),
        ("nr;id\n1;3\nid;nr\n16;2\n", [3, 16]),
        ("3\nsince;id\n2024;16\n", [3, 16]),
        ([3, "000016", None, 18.0], [3, 16, 18]),
    ],
)
def test_a_clear_line_is_matched(cohort, content, left):
    assert cohort(content) == (left, "")


@pytest.mark.parametrize(
    ("content", "column"),
    [
        ("\ufeff\r\n p0-000001 \r\n\r\nP0-000002", None),
        ("P0-000001, P0-000002\n", None),
        ("Anna Muster: P0-000001.\n- P0-000002\n", None),
        ("Nr,since\nP0-000001,2024\nP0-000002\n", "Nr"),
    ],
)
def test_an_id_with_letters_is_found_anywhere_in_its_line(cohort, content, column):
    assert cohort(content, CODES, column) == ([1, 2], "")


def test_every_other_line_is_reported_by_its_number_alone(cohort):
    left, note = cohort("Objections\n\n3\nMuster\n7000\nOOOO16\n4\n16x\n")
    assert left == [3, 4]
    assert note == "In the opt-out list, lines 1, 4 to 6, 8 match nobody in the data."
    assert "No id on the opt-out list occurs" in cohort("7000\n")[1]
    assert cohort("\n") == ([], "The opt-out list is empty.")


@pytest.mark.parametrize(
    "line", ["1,015", '"1,015"', "1 015", "2,016", "Muster 16", "16 Muster, ward 12", "As of 1 May"]
)
@pytest.mark.parametrize("first", ["3", "id"])
def test_an_ambiguous_line_is_refused(cohort, first, line):
    with pytest.raises(InputError, match="In line 2 it is ambiguous") as refusal:
        cohort(f"{first}\n{line}\n")
    assert line not in str(refusal.value)


def cut(written):
    return written[:15] + "0"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("a,b\n1,3\n2,4\n", "several columns"),
        ("1.23E+15\n", r"rounded ids to the form 1.23E\+11, in line 1"),
        (f"{LONG[0]}\n1,23456789012345E+15\n", "rounded ids.* in line 2"),
        ([int(written) for written in LONG[:50]], "first 15 digits, in lines 1 to 50"),
        ("\n".join(map(cut, LONG[:50])), "first 15 digits, in lines 1 to 50"),
        (f"{LONG[0]}\n{cut(next(n for n in LONG if n != cut(n)))}\n", "15 digits, in line 2"),
        (["id", pd.Timestamp("2024-02-01")], "into dates, in line 2"),
    ],
    ids=["columns", "rounded", "rounded long", "numbers", "cut", "one cut", "date"],
)
def test_a_damaged_list_is_refused_with_the_cause(cohort, content, cause):
    with pytest.raises(InputError, match=f"opt-out list: .*{cause}"):
        cohort(content, LONG)


def test_whole_long_ids_are_all_honoured(cohort):
    assert cohort(LONG[:50], LONG) == (list(range(1, 51)), "")


@pytest.mark.parametrize(
    ("ids", "cause"),
    [
        (list(map(cut, LONG)), "first 15 digits: `id`, in 100 rows"),
        ([f"{float(written + '17'):.0f}" for written in LONG], "first 15 digits"),
        (["1.23E+15", *LONG], "rounded ids.* in 1 row"),
        (["01-Feb", *CODES], "into dates"),
    ],
    ids=["cut", "doubles", "rounded", "date"],
)
def test_damaged_ids_in_the_data_are_refused_with_the_cause(cohort, ids, cause):
    with pytest.raises(InputError, match=cause):
        cohort(LONG[0], ids)
