"""From a draft to a cohort: identifiers, patients, opt-outs and changed extracts."""

import numpy as np
import pandas as pd
import pytest

from gatekeeper.cohort.external_file import read_synthetic
from gatekeeper.cohort.extract import read_extract, read_holdout
from gatekeeper.cohort.rules import describe
from gatekeeper.cohort.split import is_holdout
from gatekeeper.cohort.table import load_cohort
from gatekeeper.core.errors import InputError
from gatekeeper.core.request import ColumnSpec, Source
from gatekeeper.demo.falls import simulate, write_demo
from gatekeeper.drafting import Choices, compose, render
from gatekeeper.formats.documents import load_request


@pytest.fixture
def request_(tmp_path):
    return load_request(write_demo(tmp_path, 300, 0, readmissions=0.5))


def drafted(rows, folder):
    rows.to_csv(folder / "extract.csv", index=False)
    draft = compose(Source(path=str(folder / "extract.csv")), Choices(target="fall"))
    (folder / "draft.yaml").write_text(render(draft, folder), encoding="utf-8")
    return load_request(folder / "draft.yaml")


def test_identifiers_are_known_by_content_and_a_unique_measurement_is_none(tmp_path):
    rng, n = np.random.default_rng(0), range(400)
    given, family = ["Anna", "Klaus", "Zoë", "Mehmet", "Ida"], ["Weber", "Smith", "Okafor", "Koch"]
    withheld = {
        "a": [f"{given[i % 5]} {family[i % 4]}" for i in n],
        "b": [f"patient{i}@example.org" for i in n],
        "c": [f"+49 30 {5550000 + 7 * i}" for i in n],
        "d": [f"Lindenstraße {i}" for i in n],
        "e": [f"A{100000000 + 977 * i}" for i in n],
        "f": [2024000000 + 3 * i for i in n],
        "g": [f"Fell on day {i} while walking to the bathroom at night" for i in n],
    }
    born = pd.Timestamp("1940") + pd.to_timedelta(rng.integers(0, 9000, 400), "D")
    kept = {"cost": rng.lognormal(8, 1, 400), "geburtsdatum": born, "plz": ["01067", "80331"] * 200}
    request = drafted(simulate(400, 0).assign(**withheld, **kept), tmp_path)
    table = load_cohort(request)
    assert set(request.columns) - set(table.rows) == {"patient_id", *withheld}
    assert set(table.rows["plz"]) == {"01", "80"}
    assert table.rows["geburtsdatum"].dt.dayofyear.nunique() <= 2


def test_the_draft_proposes_the_rules_that_hold(tmp_path):
    rules = drafted(simulate(2000, 0), tmp_path).rules
    found = {(rule.kind, frozenset(rule.names)) for rule in rules}
    stay = frozenset({"admission_date", "discharge_date", "length_of_stay"})
    assert {("derived", stay), ("absent", frozenset({"psa", "sex"}))} <= found, [
        *map(describe, rules)
    ]
    assert ("combination", frozenset({"diagnosis", "ward"})) in found


@pytest.mark.parametrize("name", ["no", "1.10", "a: b # c", "../x", "'\"", "{{ x }}", "=A1"])
def test_any_column_name_survives_the_draft(tmp_path, name):
    request = drafted(simulate(100, 0).rename(columns={"psa": name}), tmp_path)
    assert name in load_cohort(request).rows


def test_a_patient_is_on_one_side_in_every_extract(request_, tmp_path):
    def held_out():
        keys = read_extract(request_).keys
        return set(keys[is_holdout(keys, b"secret")])

    before = held_out()
    pd.read_csv(request_.data.path)[::-2].to_csv(request_.data.path, index=False)
    assert set() < held_out() < before


def test_an_undeclared_patient_id_is_raised(request_):
    columns = request_.columns | {"patient_id": ColumnSpec(type="text", role="drop")}
    with pytest.raises(InputError, match="`patient_id` looks like a patient id"):
        load_cohort(request_.model_copy(update={"columns": columns}))


def test_a_grown_and_a_lost_column_are_named_together(request_):
    rows = pd.read_csv(request_.data.path).assign(surname="x").drop(columns="mobility")
    rows.to_csv(request_.data.path, index=False)
    with pytest.raises(InputError, match=r"(?s)`surname` is in the data.*`mobility` is in the req"):
        load_cohort(request_)


def test_training_rows_under_new_ids_are_no_holdout(request_, tmp_path):
    rows = pd.read_csv(request_.data.path).drop_duplicates("patient_id")
    rows[:60].assign(patient_id=range(60)).to_csv(tmp_path / "holdout.csv", index=False)
    with pytest.raises(InputError, match=r"60 patients of the holdout are also .* under other ids"):
        read_holdout(request_, tmp_path / "holdout.csv", read_extract(request_))
    simulate(60, 5).assign(patient_id=range(60)).to_csv(tmp_path / "holdout.csv", index=False)
    assert len(read_holdout(request_, tmp_path / "holdout.csv", read_extract(request_)).keys) == 60


def test_real_ids_in_an_outside_file_are_counted(request_, tmp_path):
    rows = simulate(300, 1)
    rows.loc[:2, "patient_id"] = ["P0-000001", "P0-000002", "p0-000003"]
    rows.to_csv(tmp_path / "vendor.csv", index=False)
    rows, notes = read_synthetic(request_, tmp_path / "vendor.csv", load_cohort(request_))
    assert "patient_id" not in rows and "3 values in it equal real identifiers" in notes[0]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("a: !!python/object/apply:os.getcwd []", "not valid YAML"),
        ("#" * 1_000_001, "larger than"),
        (
            "a0: &a0 1\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(25)),
            "expands",
        ),
        ("target: a\ntarget: b", "given twice"),
        ("targte: a", "Did you mean `target`"),
    ],
    ids=["code", "size", "aliases", "repeat", "typo"],
)
def test_yaml_is_loaded_safely(tmp_path, content, cause):
    (tmp_path / "request.yaml").write_text(content)
    with pytest.raises(InputError, match=cause):
        load_request(tmp_path / "request.yaml")
