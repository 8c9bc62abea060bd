"""What `init` proposes for linked tables, and what it says of those that do not fit together."""

import sqlite3

import numpy as np
import pandas as pd
import pytest

from gatekeeper.cohort.extract import read_extract
from gatekeeper.core.errors import InputError
from gatekeeper.core.request import Link, OptOut, Source
from gatekeeper.demo.kidney_clinic import simulate_histories
from tests.linked.clinic import draft, hospital

CLINIC = simulate_histories(300, 0)


def with_child(request, name, **changes):
    tables = request.tables | {name: request.tables[name].model_copy(update=changes)}
    return request.model_copy(update={"tables": tables})


def test_links_times_and_bounds_are_proposed(tmp_path):
    drafted = draft(tmp_path, CLINIC)
    labs = drafted.request.tables["labs"]
    assert (labs.link, labs.time, labs.until) == (Link(column="patient_id"), "day", ("follow_up",))
    assert not drafted.warnings


def test_a_composite_key_leads_to_a_grandchild(tmp_path):
    pulses = draft(tmp_path, hospital()).request.tables["pulses"]
    assert (pulses.link.to, set(pulses.link.columns)) == ("stays", {"patient_id", "stay"})


def test_a_patients_own_columns_in_a_child_are_constant_and_no_ids(tmp_path):
    people = CLINIC["patients"].assign(weight=[60 + n * 0.137 for n in range(300)])
    labs = CLINIC["labs"].merge(people[["patient_id", "sex", "weight"]])
    drafted = draft(tmp_path, {"patients": people, "labs": labs})
    assert drafted.request.tables["labs"].constant == ("sex", "weight") and not drafted.warnings


@pytest.mark.parametrize("shared_by", ["anybody", "one sex"])
def test_a_code_in_a_child_is_an_id_only_if_its_holders_could_be_one_person(tmp_path, shared_by):
    people, rng = CLINIC["patients"], np.random.default_rng(0)
    groups = people.groupby(people["sex"] if shared_by == "one sex" else np.zeros(len(people)))
    unit = groups.cumcount() // 6 + 50 * groups.ngroup()
    site, wing = rng.choice(["north", "south", "east"], (2, 100))[:, unit]
    stays = people[["patient_id"]].assign(
        unit=unit.map("Unit {}".format), site=site, wing=wing, cost=rng.integers(100, 400, 300)
    )
    request = draft(tmp_path, {"patients": people, "stays": stays}).request
    warned = any("looks like an id" in each.cause for each in read_extract(request).warnings)
    withheld = request.tables["stays"].columns["unit"].role != "other"
    assert (warned or withheld) == (shared_by == "one sex")


def test_orphans_are_counted_and_never_quoted(tmp_path):
    request = draft(tmp_path, CLINIC).request
    labs = CLINIC["labs"].copy()
    labs.loc[:2, "patient_id"] = "SECRET-1"
    labs.to_csv(tmp_path / "labs.csv", index=False)
    with pytest.raises(InputError, match="3 orphan rows") as refusal:
        read_extract(request)
    assert "SECRET" not in str(refusal.value)
    dropping = with_child(request, "labs", link=Link(column="patient_id", orphans="drop"))
    assert len(read_extract(dropping).cohort.rows["labs"]) == len(labs) - 3


def test_a_duplicate_key_is_named(tmp_path):
    tables = hospital()
    request = draft(tmp_path, tables).request
    pd.concat([tables["stays"], tables["stays"][:1]]).to_csv(tmp_path / "stays.csv", index=False)
    with pytest.raises(InputError, match="has duplicates in 1 row of the table `stays`"):
        read_extract(request)


def test_an_opt_out_leaves_every_table(tmp_path):
    leaving = CLINIC["diagnoses"].patient_id.iloc[0]
    (tmp_path / "out.txt").write_text(leaving)
    request = draft(tmp_path, CLINIC).request
    table = read_extract(
        request.model_copy(update={"opt_out": OptOut(path=str(tmp_path / "out.txt"))})
    )
    rows = table.cohort.rows
    assert table.main.opted_out == 1
    assert all(
        len(rows[n]) == (CLINIC[n].patient_id != leaving).sum() for n in ("labs", "diagnoses")
    )


def test_a_child_from_a_query_or_in_another_order_is_the_same(tmp_path, monkeypatch):
    request = draft(tmp_path, CLINIC).request
    with sqlite3.connect(tmp_path / "lab.db") as database:
        CLINIC["labs"][::-1].to_sql("results", database, index=False)
    monkeypatch.setenv("LAB", f"sqlite:///{tmp_path}/lab.db")
    query = Source(database={"url_env": "LAB", "query": "select * from results"})
    ours, theirs = (
        read_extract(r).cohort for r in (request, with_child(request, "labs", data=query))
    )
    pd.testing.assert_frame_equal(ours.rows["labs"], theirs.rows["labs"])
