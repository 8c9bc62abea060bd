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
