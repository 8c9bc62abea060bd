"""A cohort keeps its history and its holdout through changes, and lends neither to strangers."""

from itertools import count

import numpy as np
import pandas as pd
import pytest

from gatekeeper.cohort.split import is_holdout
from gatekeeper.cohort.table import load_cohort
from gatekeeper.core.request import Request
from gatekeeper.formats.digests import cell_hashes
from gatekeeper.ledger import hashes, patients, queries, recording
from gatekeeper.ledger.entries import RunFacts
from gatekeeper.ledger.recognition import Recognition
from gatekeeper.ledger.store import open_ledger
from tests.ledger.conftest import enter_without_snapshot
from tests.records import make_record

SECRET = b"s" * 32
N = 1000
TERMS = dict.fromkeys(("purpose", "recipient", "legal_basis", "ethics_reference"), "Stated")


def ward(seed=0, n=N):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "age": rng.integers(20, 90, n),
            "sex": rng.choice(["F", "M"], n),
            "sbp": rng.normal(130, 18, n).round(1),
            "hb": rng.normal(13, 1.6, n).round(2),
            "crp": rng.lognormal(2, 1, n).round(2),
            "y": rng.integers(0, 2, n),
        }
    )


def flags(seed=0):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(rng.integers(0, 2, (N, 12)), columns=[*"abcdefghijk", "y"])
    return rows.assign(age=rng.integers(20, 90, N))


def numbered(rows, first=1):
    return rows.assign(id=range(first, first + len(rows)))


class Site:
    def __init__(self, folder):
        self.folder, self.path, self._numbers = folder, folder / "ledger.sqlite", count()
        self.path.touch()

    def open(self):
        return open_ledger(self.path, SECRET)

    def read(self, rows, **roles):
        roles = {"id": "patient_id", "exported": "drop"} | roles
        rows.to_csv(self.folder / "data.csv", index=False)
        columns = {
            name: {
                "type": "category" if rows[name].dtype == object else "number",
                "role": roles.get(name, "other"),
            }
            for name in rows
        }
        data = {"path": str(self.folder / "data.csv")}
        request = Request(data=data, columns=columns, target="y", one_row_per_patient=True, **TERMS)
        return request, load_cohort(request)

    def run(self, rows, **roles):
        """The patients in common with each earlier release, and which rows are held out."""
        _, table = self.read(rows, **roles)
        with self.open() as ledger:
            self.known = known = Recognition(table.source, ledger)
            self.history = known.history()
            record = make_record(run_id=f"run{next(self._numbers)}", history=self.history)
            recording.enter(ledger, record, known, self.folder, "inputs")
        held = pd.Series(known.held_out[table.source.row_patients], rows.index)
        return [release.shared_patients for release in self.history.releases], held

    def run_without_snapshot(self, rows):
        with self.open() as ledger:
            held = enter_without_snapshot(ledger, self.read(rows)[1].source)
        return pd.Series(held, rows.index)

    def run_as_version_1(self, rows, keep_folder=True, **roles):
        request, table = self.read(rows, **roles)
        source = table.source
        keys = source.patient_keys if source.id_column else source.whole_rows(source.columns)
        record = make_record(run_id="old", request=request)
        if keep_folder:
            (self.folder / "audit").mkdir()
            (self.folder / "audit/record.json").write_text(record.model_dump_json())
        with self.open() as ledger:
            facts = RunFacts(
                status="released",
                folder=str(self.folder),
                cohort=hashes.store(ledger, hashes.hash_each(SECRET, keys)),
                patients=len(keys),
                file_sha256=record.file.sha256,
                **dict.fromkeys(("inputs_digest", "policy", "recipient", "purpose"), "x"),
            )
            ledger.append("run", "old", facts.model_dump(exclude_unset=True))
        return pd.Series(is_holdout(keys, SECRET), rows.index)


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


CHANGES = {
    "a dropped column changes": (lambda r: r.assign(exported="June"), {}),
    "a dropped column goes": (lambda r: r.drop(columns="exported"), {}),
    "a column is no longer released": (lambda r: r, {"crp": "drop"}),
    "a column is released": (lambda r: r.assign(bmi=r.hb * 2), {}),
    "a released column goes": (lambda r: r.drop(columns="crp"), {}),
    "a released column changes": (lambda r: r.assign(age=r.age + 1), {}),
    "the columns are renamed": (lambda r: r.rename(columns=lambda c: c.replace("b", "B")), {}),
    "rows and columns are sorted": (lambda r: r.sort_values("hb").sort_index(axis=1), {}),
    "rows go": (lambda r: r[7:], {}),
    "cells are corrected": (lambda r: r.assign(hb=r.hb + (r.index < 30)), {}),
    "an id is added": (numbered, {}),
}


@pytest.mark.parametrize("change", CHANGES)
def test_without_an_id_history_and_holdout_outlast(site, change):
    rows, (changed, roles) = ward().assign(exported="May"), CHANGES[change]
    _, before = site.run(rows)
    shared, after = site.run(changed(rows), **roles)
    assert shared == [len(after)] and (site.history.release_count, site.history.attempts) == (1, 1)
    assert after.equals(before[after.index]) and 0.15 < after.mean() < 0.25


@pytest.mark.parametrize("table", [ward, flags])
@pytest.mark.parametrize("roles", [("patient_id", "identifier"), ("drop", "patient_id")])
def test_they_outlast_a_change_of_the_ids_role(site, table, roles):
    rows = numbered(table())
    _, before = site.run(rows, id=roles[0])
    shared, after = site.run(rows, id=roles[1])
    twins = rows.drop(columns="id").duplicated(keep=False)
    assert N - twins.sum() <= shared[0] <= N and after[~twins].equals(before[~twins])


def test_a_side_that_came_by_rows_is_handed_on_by_id(site):
    _, first = site.run(ward())
    site.run(numbered(ward()))
    _, third = site.run(numbered(ward()[["y"]].assign(stay=np.arange(N) % 17)))
    assert third.equals(first)


def test_one_row_less_among_flags_changes_at_most_one_other_key(site):
    before, after = (site.read(rows)[1].patient_keys for rows in (flags(), flags()[1:]))
    assert (before[1:] != after).sum() <= 1
    _, held = site.run(flags())
    assert site.run(flags()[1:])[1].equals(held[1:])


def test_new_ids_for_the_same_patients_reset_nothing(site):
    _, before = site.run(numbered(ward()))
    shared, after = site.run(numbered(ward().sample(frac=1, random_state=0)))
    assert shared == [N] and after.equals(before[after.index])


def test_a_few_shared_rows_count(site):
    site.run(numbered(ward()))
    assert site.run(numbered(pd.concat([ward(1), ward()[:3]], ignore_index=True), 5000))[0] == [3]


def test_a_row_exported_twice_is_one_patient(site):
    rows = pd.concat([ward(), ward()[:50]], ignore_index=True)
    keys = site.read(rows.assign(exported=range(N + 50)))[1].patient_keys
    assert len(set(keys)) == N and list(keys[N:]) == list(keys[:50])


def test_equal_rows_of_a_coarse_table_are_different_patients(site):
    rows = ward()[["sex", "y"]].assign(band=ward().age // 20, label=ward().age // 20 * 7)
    assert len(set(site.read(rows)[1].patient_keys)) == N


STRANGERS = {
    "the same columns": ward(1),
    "other names and codes": ward(1).rename(columns={"sex": "gender", "age": "Alter"}).replace(
        {"F": "w", "M": "m"}
    ),
    "only an age in common": flags(1),
    "only a sex in common": ward(1, 100)[["sex", "y"]],
}  # fmt: skip


@pytest.mark.parametrize("other", STRANGERS)
def test_two_cohorts_numbered_from_1_stay_apart(site, other):
    site.run(numbered(ward()))
    assert site.run(numbered(STRANGERS[other]))[0] == [] and site.history.attempts == 0
    assert site.run(numbered(ward()))[0] == [N]
    with site.open() as ledger:
        people = queries.people_with(ledger, "7")
        assert sorted([r.run_id for r in runs] for runs in people) == [["run0", "run2"], ["run1"]]
        assert patients.history_of_run(ledger, ledger.runs()["run0"]).release_count == 2


def test_other_ids_with_rows_equal_by_chance_stay_apart(site):
    coarse = [ward(seed)[["age", "sex", "y"]] for seed in (0, 1)]
    site.run(numbered(coarse[0]))
    assert site.run(numbered(coarse[1], 5000))[0] == []


def test_where_an_overlap_cannot_be_known_the_history_says_so(site):
    site.run(numbered(ward()))
    for stranger, unknown in ((ward(1), 0), (ward()[:700][["sex", "y"]], 2)):
        assert site.run(numbered(stranger, 5000 + 5000 * unknown))[0] == []
        assert site.history.unknown == unknown


def test_the_columns_and_the_changed_records_are_known_under_other_names(site):
    site.run(numbered(ward()))
    changed = ward().assign(hb=ward().hb + (ward().index < 30))
    site.run(numbered(changed.set_axis([*"fedcb", "y"], axis=1)[::-1], 5000))
    columns = site.known.overlaps["run0"].columns
    assert [columns["main", name][1] for name in "fedcby"] == list(ward())
    assert list(np.flatnonzero(site.known.changed_since("run0")[::-1])) == list(range(30))


@pytest.mark.parametrize("enter", [Site.run, Site.run_without_snapshot])
def test_no_more_patients_are_in_common_than_a_release_had(site, enter):
    rows = numbered(ward(0, 2200).drop(columns=["crp", "hb"]).round())
    enter(site, rows[:2000])
    assert site.run(rows)[0] == [2000]


def test_a_patient_is_followed_to_files_that_share_no_column_with_today(site):
    wide = ward().join(ward(1)[["sbp", "hb", "crp"]].add_prefix("later_"))
    site.run(numbered(wide[["sbp", "hb", "y"]]))
    site.run(numbered(wide, 5000))
    assert site.run(numbered(wide[["later_sbp", "later_hb", "y"]], 9000))[0] == [N, N]
    assert site.history.release_count == 2
    with site.open() as ledger:
        (runs,) = queries.people_with(ledger, "7")
    assert len(runs) == 3


def test_the_cap_counts_the_worst_group_and_not_every_release(site):
    rows = numbered(ward())
    site.run(rows[:500])
    site.run(rows[500:])
    assert site.run(rows)[0] == [500, 500]
    assert (site.history.release_count, site.history.groups) == (1, ((0,), (1,)))


@pytest.mark.parametrize("renamed", [str.upper, lambda name: name[::-1] + "_"])
def test_an_entry_without_a_snapshot_outlasts_new_pseudonyms_and_names(site, renamed):
    before = site.run_without_snapshot(numbered(ward()))
    rows = numbered(ward(), 5000).rename(columns=lambda n: n if n in ("id", "y") else renamed(n))
    shared, after = site.run(rows)
    assert shared == [N] and after.equals(before)


def test_an_entry_without_a_snapshot_is_unknown_under_new_ids_and_fewer_columns(site):
    site.run_without_snapshot(numbered(ward()))
    assert site.run(numbered(ward()[["sbp", "hb", "y"]], 5000))[0] == []
    assert site.history.unknown == 1


def test_the_ledger_holds_no_hash_of_a_value_in_the_open(site):
    site.run(numbered(ward().assign(sex=["Rare label"] * 900 + ["F"] * 100)))
    content = site.path.read_bytes()
    short = (cell_hashes(pd.Series(["Rare label"])) >> np.uint64(48)).astype(np.uint16).tobytes()
    assert b"Rare label" not in content and content.count(short) < 10


SAME_OR_IN_DOUBT = {
    "new measurements, ten years on": numbered(ward(1).assign(age=ward().age + 10, sex=ward().sex)),
    "only the age agrees": numbered(ward(1).assign(age=ward().age)),
    "the sex is coded otherwise": numbered(
        flags().drop(columns="age").assign(sex=ward().sex.map({"F": 2, "M": 1}))
    ),
    "only the old": numbered(flags().assign(age=ward().age))[ward().age > 70],
    "nothing to compare": numbered(flags().drop(columns="age")),
    "too few to tell": numbered(ward(1, 20)),
}


@pytest.mark.parametrize("case", SAME_OR_IN_DOUBT)
def test_equal_ids_count_unless_they_are_shown_to_be_other_people(site, case):
    site.run(numbered(ward()))
    assert site.run(SAME_OR_IN_DOUBT[case])[0] == [len(SAME_OR_IN_DOUBT[case])]


def test_hospital_numbers_are_never_taken_for_a_coincidence(site):
    site.run(numbered(ward(), 40_000_000))
    assert site.run(numbered(ward(1), 40_000_000))[0] == [N]


def test_the_keys_of_a_table_without_ids_are_those_of_version_1(site):
    rows = pd.DataFrame({"a": [0, 1, 1], "y": [1, 0, 0], "exported": "May"})
    source = site.read(rows)[1].source
    assert list(source.whole_rows(source.columns)) == [
        "row:4330ebe19bd591d1:0",
        "row:4330ebe19bd591d1:1",
        "row:4330ebe19bd591d1:2",
    ]


@pytest.mark.parametrize("keep_folder", [True, False])
@pytest.mark.parametrize("rows", [flags().drop_duplicates(), numbered(ward())], ids=["rows", "ids"])
def test_an_entry_of_version_1_keeps_its_history_and_holdout(site, rows, keep_folder):
    before = site.run_as_version_1(rows.assign(exported="May"), keep_folder)
    shared, after = site.run(rows.assign(exported="May"))
    assert shared == [len(rows)] and after.equals(before)
    record, earlier = make_record(), site.history.releases[0]
    known = (record.file.rows, record.candidate(record.decision.selected).model)
    assert (earlier.rows, earlier.model) == (known if keep_folder else (None, None))
    assert site.run(rows.assign(exported="June"))[1].equals(before)
    assert (site.history.releases[-1].rows, site.history.releases[-1].model) == known


@pytest.mark.parametrize("roles", [("patient_id", "identifier"), ("identifier", "patient_id")])
def test_an_entry_of_version_1_outlasts_a_change_of_the_ids_role(site, roles):
    before = site.run_as_version_1(numbered(ward()), id=roles[0])
    shared, after = site.run(numbered(ward()), id=roles[1])
    assert shared == [N] and after.equals(before)


def test_a_patient_is_found_by_a_number_that_was_declared_an_identifier(site):
    site.run(numbered(ward(), 70_000_000), id="identifier")
    site.run(ward(1))
    with site.open() as ledger:
        assert [[r.run_id for r in runs] for runs in queries.people_with(ledger, "70000007")] == [
            ["run0"]
        ]
        assert [queries.has_ids(run) for run in ledger.runs().values()] == [True, False]
