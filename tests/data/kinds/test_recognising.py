"""What is taken for a kind, what is not, and what is said where it is unclear."""

import numpy as np
import pandas as pd
import pytest

from gatekeeper.core.errors import InputError
from gatekeeper.core.kinds import Clock, Quantity
from gatekeeper.core.request import ColumnSpec, Source
from gatekeeper.drafting.propose.columns import stray_codes
from gatekeeper.formats.parse import parse

RANGE = list(range(10, 40))


@pytest.fixture
def read(tmp_path):
    def read(cells, name="x", spec=None, sep=","):
        path = tmp_path / "table.csv"
        pd.DataFrame({"other": "a", name: cells}).to_csv(path, index=False, sep=sep)
        return parse(Source(path=str(path)), spec and {name: spec})

    return read


@pytest.mark.parametrize(
    ("name", "cells", "first"),
    [
        ("x", ["<0,5", *(f"{n},5" for n in RANGE)], 0.4996),
        ("x", ["1.234,5 €", *(f"{n},5 €" for n in RANGE)], 1234.5),
        ("x", ["7 mL", *(f"{n} ml" for n in RANGE)], 7),
        ("x", ["１２．５", *RANGE], 12.5),
        ("x", ["12:30 am", *(f"1:{n} pm" for n in RANGE)], 30),
        ("x", ["45 min", *(f"1 h {n} min" for n in RANGE)], 45),
        ("start_time", ["0730", *(f"11{n}" for n in RANGE)], 450),
        ("x", ["99991231", *(f"202403{n}" for n in range(10, 30))], None),
        ("visit_date", ["45000.5", "45001"], pd.Timestamp("2023-03-15 12:00")),
        ("x", ["b|a", "a", "b", "c", "a|c", "b|c", "c|b|a"], "a|b"),
        ("x", ["Yes.", "yes", "yes", "no"], "yes"),
    ],
)
def test_a_cell_has_the_right_value(read, name, cells, first):
    value = read(cells, name, sep=";").rows[name][0]
    assert pd.isna(value) if first is None else value == first


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("stage", ["0", "1", "2", "3+"] * 9),
        ("size", ["<=20", "20-50", ">50"] * 9),
        ("titre", ["1:10", "1:20", "1:40", "1:16", "1:32", "1:4"] * 9),
        ("sample", [f"{n}A" for n in RANGE]),
        ("answer", ["Yes, often", "Yes, seldom", "No, never", "No", "Yes"] * 9),
        ("x", [round(inches * 2.54, 1) for inches in range(58, 78)] * 9),
        ("age_at_diagnosis", list(range(100, 130))),
        ("platelets", list(range(43000, 43030))),
        ("case", list(range(20240090, 20240140))),
    ],
)
def test_what_only_looks_like_a_kind_has_none(read, name, cells):
    assert name not in read(cells, name).kinds


@pytest.mark.parametrize(
    ("cells", "spec", "note"),
    [
        (["AA", "Aa", "aa", "AA"], None, "ambiguous"),
        ([*RANGE, *["clotted"] * 9], ColumnSpec(type="category"), "among words"),
        (["<5", *RANGE], ColumnSpec(type="category"), "seems to hold numbers with limits"),
        (
            ["<5", *RANGE],
            ColumnSpec(type="number", kind=Quantity()),
            "limit that its kind does not",
        ),
    ],
)
def test_what_is_unclear_is_said(read, cells, spec, note):
    assert note in " ".join(map(str, read(cells, spec=spec).notes))


@pytest.mark.parametrize(
    ("cells", "kind"), [(["5 mg", "1 g"], Quantity(suffix=" mg")), (["1:30", "2"], Clock())]
)
def test_a_cell_in_another_unit_stops_the_run(read, cells, kind):
    with pytest.raises(InputError, match=r"1 cell with no .* row 2"):
        read(cells, spec=ColumnSpec(type="number", kind=kind))


@pytest.mark.parametrize(
    ("others", "extra", "codes"),
    [
        (range(60, 120), [999, 999, -1, -1, -1], (-1, 999)),
        (range(6), [77, 77, 99, 99], (77, 99)),
        (range(85, 99), [99, 99], ()),
        (range(20, 90), [99, 99], ()),
        (range(9), [-1, -2, -3] * 3, ()),
    ],
)
def test_a_stray_code_lies_far_from_the_other_values(others, extra, codes):
    assert stray_codes(pd.Series(np.array([*others, *extra], float))) == codes


def test_no_unit_can_make_a_formula():
    with pytest.raises(ValueError, match="suffix"):
        Quantity(suffix="+cmd|x")
