"""The rules that `init` proposes, and that the file then keeps."""

import numpy as np
import pandas as pd
import pytest

from gatekeeper.cohort.clean import POOLED, clean, learn_domains
from gatekeeper.cohort.rules import describe, enforce
from gatekeeper.cohort.table import load_cohort
from gatekeeper.core.clinical_rules import Combination
from gatekeeper.formats.documents import load_request
from tests.data.kinds.hospital import drafted, relations, synthetic

CHAPTERS = dict(zip("CEIJK", ["II", "IV", "IX", "X", "XI"], strict=True))


@pytest.fixture(scope="module", params=[0, 0.008], ids=["exact", "nearly"])
def request_(request, tmp_path_factory):
    return drafted(relations(slips=request.param), tmp_path_factory.mktemp("rules"))[0]


def assert_kept(rows):
    assert np.allclose(rows[["fat", "protein", "starch", "sugar"]].sum(axis=1), 100)
    well = rows[rows["relapse"] == "0"]
    assert (well["to_relapse"] == well["followed"]).all()
    assert (rows["to_relapse"] <= rows["followed"]).all()
    assert (rows["pregnant"].notna() == (rows["sex"] == "F")).all()
    assert (rows["death_date"].notna() == (rows["died"] == "1")).all()
    assert rows[rows["icd"] != POOLED].groupby("icd")["chapter"].nunique().max() == 1


def test_the_file_keeps_them(request_):
    table, rows = synthetic(request_, "boosted")
    assert_kept(rows)
    coded = rows[rows["icd"] != POOLED]
    assert (coded["icd"].str[0].map(CHAPTERS) == coded["chapter"]).all()
    for name in ("to_relapse", "followed", "fat"):
        assert rows[name].mean() == pytest.approx(table.rows[name].mean(), rel=0.05)


def test_even_unrelated_columns_are_made_to_keep_them(request_):
    table, rng = load_cohort(request_), np.random.default_rng(0)
    domains = learn_domains(table.rows, np.arange(2000), table.schema, 5)
    noise = table.rows.apply(lambda column: rng.permutation(column.to_numpy()))
    noise = clean(noise, table.schema, domains).rows
    assert_kept(enforce(noise, table.schema, request_.rules, domains, 0)[0])


def test_unrelated_columns_get_no_rule(tmp_path):
    rng = np.random.default_rng(0)
    rules = drafted(relations().apply(lambda c: rng.permutation(c.to_numpy())), tmp_path)[0].rules
    assert {rule.kind for rule in rules} <= {"range"}


def test_shares_that_were_rounded_one_by_one_add_up_nearly(tmp_path):
    shares = (np.random.default_rng(0).dirichlet([5] * 4, 500) * 100).round()
    rules = drafted(pd.DataFrame(shares, columns=[*"abcd"]).assign(y=[0, 1] * 250), tmp_path)[
        0
    ].rules
    assert [(len(r.names), r.tolerance) for r in rules if r.kind == "derived"] == [(4, 2)]


def test_a_dropped_column_takes_its_rules_along(tmp_path):
    before = drafted(relations(600), tmp_path)[0].rules
    path = tmp_path / "request.yaml"
    path.write_text(path.read_text().replace("role: other", "role: drop"))
    request = load_request(path)
    names = load_cohort(request).schema.names
    assert 0 < len(request.rules) < len(before)
    assert request.rules == tuple(rule for rule in before if set(rule.names) <= set(names))


def test_a_rule_about_one_code_claims_no_more():
    rule = Combination(column="diabetes", given="hbp", values={"2": "2"})
    assert describe(rule) == "diabetes has a set value for one value of hbp"


def study(n=1500):
    """A trial that closes on the last day of 2021."""
    rng = np.random.default_rng(0)
    entry = pd.Timestamp("2015") + pd.to_timedelta(rng.integers(0, 2300, n), "D")
    born = entry - pd.to_timedelta(rng.integers(30 * 365, 85 * 365, n), "D")
    left, event = (pd.Timestamp("2021-12-31") - entry).days, rng.exponential(2500, n).round()
    before, stopped = rng.integers(3, 45, n), rng.random(n) < 0.3
    days = np.min([event, left, rng.exponential(4000, n)], axis=0)
    return pd.DataFrame({
        "y": (event < left).astype(int),
        "entry": entry,
        "months": (days / 30.4375).round(1),
        "date_naissance": born,
        "age": entry.year - born.year - (entry.strftime("%m%d") < born.strftime("%m%d")),
        "stopped": stopped.astype(int),
        "before": before,
        "change": np.where(stopped, -before, np.maximum(rng.integers(-12, 9, n), 1 - before)),
    })  # fmt: skip


@pytest.fixture(scope="module")
def trial(tmp_path_factory):
    return synthetic(drafted(study(), tmp_path_factory.mktemp("study"))[0], "boosted")[1]


def test_a_formula_holds_where_another_column_has_one_value(trial):
    stopped = trial["stopped"] == "1"
    undone = trial["change"] == -trial["before"]
    assert undone[stopped].all() and undone[~stopped].mean() < 0.1


def test_nobody_is_followed_beyond_the_closing_date(trial):
    last = trial["entry"] + pd.to_timedelta(trial["months"] * 30.4375, "D")
    assert last.max() < pd.Timestamp("2022-01-04")
    assert trial["months"].mean() == pytest.approx(study()["months"].mean(), rel=0.05)


def test_an_age_fits_a_birth_date_that_was_coarsened(trial):
    assert (trial["date_naissance"].dt.dayofyear == 1).all()
    years = trial["entry"].dt.year - trial["date_naissance"].dt.year
    assert (years - trial["age"]).between(0, 1).all()


def test_an_age_fits_a_year_of_birth_and_exact_dates(tmp_path):
    rows = study(600).rename(columns={"date_naissance": "first"})[["y", "entry", "first", "age"]]
    for table in (rows, rows.assign(first=rows["first"].dt.year)):
        rules = drafted(table, tmp_path)[0].rules
        assert [rule.names for rule in rules if rule.kind == "age"] == [("age", "first", "entry")]


@pytest.mark.parametrize(
    "names",
    [
        ("year_of_birth", "month_of_birth", "day_of_birth"),
        ("Geburtsjahr", "Geburtsmonat", "Geburtstag"),
        ("année_naissance", "mois_naissance", "jour_naissance"),
        ("BRTHYR", "BRTHMO", "BRTHDY"),
        ("dob_yyyy", "dob_mm", "dob_dd"),
        ("byear", "month", "day"),
        ("yearofbirth", "monthofbirth", "dayofbirth"),
        ("v1", "v2", "v3"),
    ],
)
def test_of_a_birth_date_in_parts_only_the_year_is_released(tmp_path, names):
    rows = study(300)
    born, children = rows["date_naissance"].dt, np.random.default_rng(0).poisson(2, 300)
    rows = rows[["y"]].assign(birth_order=children + 1, visit_day=rows["entry"].dt.day, x=1.5, z=2)
    rows[list(names)] = np.transpose([born.year, born.month, born.day])
    roles = {name: spec.role for name, spec in drafted(rows, tmp_path)[0].columns.items()}
    assert [roles[name] for name in names] == ["quasi", "drop", "drop"]
    assert roles["birth_order"] == roles["visit_day"] == "other"


def test_a_birth_date_is_coarsened_under_any_name(tmp_path):
    rows = study(300)
    young = rows["entry"] - pd.Timedelta(days=400)
    rows = rows[["y", "entry"]].assign(v1=rows["date_naissance"], dateofbirth=young, nac_date=young)
    columns = drafted(rows, tmp_path)[0].columns
    assert [name for name, spec in columns.items() if spec.coarsen] == ["v1", "dateofbirth"]
