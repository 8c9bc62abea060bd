"""History rules of each form: found by `init`, kept by the model, and refused where they misfit."""

import numpy as np
import pandas as pd
import pytest
import yaml

from gatekeeper.cohort.clean import POOLED
from gatekeeper.cohort.extract import read_extract
from gatekeeper.cohort.linked.hierarchies import broader_codes
from gatekeeper.core.request import Hierarchy
from gatekeeper.demo.kidney_clinic import write_linked_demo
from gatekeeper.synthesis.models.events.scale import fit_scale
from tests.commands import gatekeeper, trial_site
from tests.linked.clinic import admissions, draft, drawn


def people(count, rng):
    ids = [f"R{n:04}" for n in range(count)]
    sex, height = rng.choice(["F", "M"], count), rng.integers(150, 195, count)
    return pd.DataFrame({"patient_id": ids, "sex": sex, "height": height})


def rows_of(patients, counts):
    return patients.loc[patients.index.repeat(counts)]


def test_visits_keep_an_age_a_count_and_values_that_go_one_way(tmp_path):
    rng = np.random.default_rng(0)
    visits = rows_of(people(400, rng), rng.integers(1, 7, 400))
    days = pd.Series(rng.integers(60, 700, len(visits)), visits.index).groupby(level=0).cumsum()
    lived = days + rng.integers(7000, 25_000, 400)[days.index]
    visits = visits.assign(
        seen=pd.Timestamp("2010") + pd.to_timedelta(days, "D"),
        age=lived // 365.25,
        round=days.groupby(level=0).cumcount() + 1,
        teeth=32 - pd.Series(rng.poisson(1, len(days)), days.index).groupby(level=0).cumsum(),
    )
    (made,) = drawn(draft(tmp_path, {"visits": visits}, ["seen"]).request)
    each = made.groupby("patient_id")
    born = (made.seen - pd.Timestamp("2000")).dt.days / 365.25 - made.age
    assert born.groupby(made.patient_id).agg(np.ptp).max() < 1.01
    assert (made["round"] == each.cumcount() + 1).all() and each.teeth.diff().max() <= 0
    assert len(made) == pytest.approx(len(visits), rel=0.1)


def test_intervals_abut_pass_their_state_on_and_end_with_the_follow_up(tmp_path):
    rng = np.random.default_rng(0)
    patients = people(500, rng)
    spells = rows_of(patients, rng.integers(1, 5, 500))[["patient_id"]]
    stop = pd.Series(rng.integers(10, 200, len(spells)), spells.index).groupby(level=0).cumsum()
    goes = pd.Series(rng.choice(["ward", "home", "clinic"], len(spells)), spells.index)
    last = ~spells.index.duplicated("last")
    goes = goes.mask(last & (rng.random(len(goes)) < 0.4), "dead")
    spells = spells.assign(
        start=stop.groupby(level=0).shift(fill_value=0),
        stop=stop,
        comes=goes.groupby(level=0).shift(fill_value="ward"),
        goes=goes,
    )
    patients = patients.assign(followed=stop[last], died=(goes[last] == "dead").astype(int))
    request = draft(tmp_path, {"patients": patients, "spells": spells}, ["spells=start"]).request
    patients, made = drawn(request)
    before, later = made.groupby("patient_id").shift(), made.duplicated("patient_id")
    assert ((made.start == before.stop) & (made.comes == before.goes))[later].all()
    ends = made.drop_duplicates("patient_id", keep="last").merge(patients)
    assert (
        len(ends) == 500 and (ends.stop == ends.followed).all() and (made.start < made.stop).all()
    )
    assert ((ends.goes == "dead") == (ends.died == "1")).all() and "dead" not in set(before.goes)
    assert len(made) == pytest.approx(len(spells), rel=0.15)


def test_monthly_rows_keep_their_month_and_their_running_sum(tmp_path):
    rng = np.random.default_rng(0)
    rows = rows_of(people(300, rng), rng.integers(2, 9, 300))
    month = rng.integers(600, 640, 300)[rows.index] + rows.groupby(level=0).cumcount()
    rows = rows.assign(month=month.to_numpy().astype("M8[M]"), dose=rng.integers(1, 40, len(rows)))
    rows["so_far"] = rows.groupby(level=0).dose.cumsum()
    (made,) = drawn(draft(tmp_path, {"rows": rows}, ["month"]).request)
    each = made.groupby("patient_id")
    assert (made.month.dt.day == 1).all() and each.month.diff().dropna().dt.days.max() == 31
    assert (made.so_far == each.dose.cumsum()).all()
    assert len(made) == pytest.approx(len(rows), rel=0.15)


def test_the_patients_last_day_gives_way_to_steady_timestamps(tmp_path):
    rng = np.random.default_rng(0)
    patients = people(300, rng)
    patients["came"] = pd.Timestamp("2022") + pd.to_timedelta(rng.integers(0, 9000, 300), "h")
    charts = rows_of(patients, rng.integers(0, 9, 300))
    charts = charts.assign(hour=1 + 10 * charts.groupby(level=0).cumcount())
    charts["charted"] = charts.came + pd.to_timedelta(charts.hour - 1, "h")
    patients["last_day"] = charts.groupby(level=0).charted.max().dt.floor("D")
    tables = {"patients": patients, "charts": charts[["patient_id", "charted", "hour"]]}
    patients, made = drawn(
        draft(tmp_path, tables).request,
        lambda rows: rows.assign(last_day=rows.last_day + pd.Timedelta("1D")),
    )
    patients, each = patients.set_index("patient_id"), made.groupby("patient_id").charted
    assert each.max().dt.floor("D").reindex(patients.index).equals(patients.last_day)
    assert set(each.diff().dropna()) == {pd.Timedelta("10h")}
    since = made.charted - made.patient_id.map(patients.came)
    assert (since == pd.to_timedelta(made.hour - 1, "h")).all() and len(made) > 0.8 * len(charts)


def test_who_has_a_kind_of_row_follows_the_patient_however_long_the_history(tmp_path, monkeypatch):
    monkeypatch.setattr("gatekeeper.synthesis.histories._AT_ONCE", 4000)  # so in several batches
    rng = np.random.default_rng(0)
    patients = people(600, rng)
    tests = rows_of(patients, rng.integers(2, 30, 600))
    once = ~tests.sample(frac=1, random_state=0).index.duplicated()
    tests = tests.sample(frac=1, random_state=0).assign(day=rng.integers(0, 3000, len(tests)))
    biopsy = once & (rng.random(len(tests)) < np.where(tests.height > 172, 0.9, 0.1))
    tests["test"] = np.where(biopsy, "biopsy", rng.choice(["sodium", "urea"], len(tests)))
    tables = {"patients": patients, "tests": tests[["patient_id", "day", "test"]]}
    patients, made = drawn(draft(tmp_path, tables, ["tests=day"]).request)
    biopsied = made.patient_id[made.test == "biopsy"]
    short, tall = patients.patient_id.isin(biopsied).groupby(patients.height > 172).mean()
    assert len(patients) == 600 and biopsied.is_unique and short < 0.2 and tall > 0.7


def test_a_heaped_value_keeps_its_share_and_chance_counts_do_not():
    rng = np.random.default_rng(0)
    real = np.append(rng.integers(0, 200, 2000), [120] * 200).astype(float)
    drawn = fit_scale(real, np.arange(len(real)), 5).numbers(rng.normal(size=100_000))
    ours, theirs = (np.bincount(v.astype(int), minlength=200) / len(v) for v in (real, drawn))
    assert theirs[120] == pytest.approx(ours[120], rel=0.1)
    assert np.corrcoef(ours[5:115], theirs[5:115])[0, 1] < 0.6


def test_a_table_of_deaths_bounds_the_others(tmp_path):
    rng = np.random.default_rng(0)
    patients, start = people(500, rng), pd.Timestamp("2015")
    lived = pd.Series(rng.integers(100, 2000, 500))
    deaths = patients[["patient_id"]].assign(died_on=start + pd.to_timedelta(lived, "D"))
    visits = rows_of(patients, rng.integers(1, 6, 500))[["patient_id"]]
    visits["seen"] = start + pd.to_timedelta(rng.integers(0, lived[visits.index]), "D")
    tables = {"patients": patients, "visits": visits, "deaths": deaths[lived < 1200]}
    _, visits, deaths = drawn(draft(tmp_path, tables).request)
    assert deaths.patient_id.is_unique and len(deaths) > 200
    assert len(both := visits.merge(deaths)) > 500 and (both.seen <= both.died_on).all()


@pytest.mark.parametrize("linked", [0, 3, -3])
def test_any_number_of_rows_may_lack_their_stay(tmp_path, linked):
    """None of them have one, a few have one, or all but a few."""
    tables = admissions(200)
    del tables["procedures"]
    request = draft(tmp_path, tables).request
    tests = tables["tests"].dropna().reset_index(drop=True)
    tests.loc[tests.index[linked:], "stay_id"] = None
    tests.to_csv(tmp_path / "tests.csv", index=False)
    made = drawn(request)[2]
    assert len(made) == pytest.approx(len(tests), rel=0.25)
    assert made.stay_id.isna().mean() == (linked >= 0)


def test_a_rare_code_goes_to_the_nearest_ancestor_that_points_at_nobody():
    parents = {"a1": "a", "a2": "a", "a3": "a", "b1": "b", "b2": "b", "a": "top", "b": "top"}
    codes = pd.Series(["a1"] * 5 + ["a2"] * 3 + ["a3"] * 2 + ["b1"] * 3 + ["b2"] * 3 + ["b", "z"])
    broader = broader_codes(codes, pd.Series(codes.index), parents, 5)
    assert broader == {"a2": "a", "a3": "a", "b1": "top", "b2": "top", "b": "top", "z": POOLED}


@pytest.mark.parametrize("listed", [False, True])
def test_rare_codes_are_released_under_their_parents(tmp_path, listed):
    rng = np.random.default_rng(0)
    patients = people(300, rng)
    found = rows_of(patients, rng.integers(1, 4, 300))[["patient_id"]]
    found["icd"] = [f"K{n // 10 + 10}.{n % 10}" for n in rng.integers(0, 200, len(found))]
    request = draft(tmp_path, {"patients": patients, "found": found}).request
    if listed:
        pairs = pd.DataFrame({"code": found.icd, "parent": found.icd.str[:3]})
        pairs.to_csv(tmp_path / "parents.csv", index=False)
        ways = {"hierarchies": {"icd": Hierarchy(path=str(tmp_path / "parents.csv"))}}
        tables = {"found": request.tables["found"].model_copy(update=ways)}
        request = request.model_copy(update={"tables": tables})
    assert read_extract(request).cohort.table("found").code_parents
    codes, holders = drawn(request)[1].icd, found.groupby("icd").patient_id.nunique()
    assert (codes.str.len() == 3).mean() > 0.4 and (codes == POOLED).mean() < 0.02
    assert (holders.reindex(codes).dropna() >= 5).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"history_rules": [{"kind": "step", "column": "test", "least": 0}]}, "needs numbers"),
        ({"history_rules": [{"kind": "numbered", "column": "line"}]}, "`line`, which is not a"),
        ({"history_rules": [{"kind": "total", "how": "sum", "to": "age"}]}, "needs one"),
        ({"history_rules": [{"kind": "total", "how": "count", "to": "main.n"}]}, "`main.n`"),
        ({"until": ["sex"]}, "needs numbers"),
        ({"rules": [{"kind": "order", "first": "day", "second": "night"}]}, "`night`"),
        ({"hierarchies": {"value": {"prefix": True}}}, "holds no released labels"),
    ],
)
def test_a_rule_that_does_not_fit_is_named_with_its_table(tmp_path, change, message):
    path = write_linked_demo(tmp_path, 60, 0)
    request = yaml.safe_load(path.read_text())
    request["tables"]["labs"] |= change
    path.write_text(yaml.safe_dump(request))
    reply = gatekeeper("check", path, "--site", trial_site(tmp_path / "site"), code=2)
    assert message in reply.text and "labs" in reply.text


def test_a_childs_rules_go_with_a_column_that_is_withheld(tmp_path):
    path = write_linked_demo(tmp_path, 300, 0)
    request = yaml.safe_load(path.read_text())
    labs = request["tables"]["labs"]
    labs["columns"]["value"]["role"] = request["columns"]["follow_up"]["role"] = "drop"
    labs["rules"] = [{"kind": "range", "column": "value", "low": 0}]
    labs["history_rules"] = [{"kind": "step", "column": "value", "least": 0}]
    path.write_text(yaml.safe_dump(request))
    gatekeeper("check", path, "--site", trial_site(tmp_path / "site"))
