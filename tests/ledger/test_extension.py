"""Extensions under the shipped policies: drift, kills, two at once, and other kinds of cohort."""

import shutil
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import yaml

from gatekeeper.cohort.cohort import Cohort, with_released
from gatekeeper.core.record import Record
from gatekeeper.core.schema import Column, Schema
from gatekeeper.demo.falls import simulate
from gatekeeper.evaluation.attacks.rare_values import rare_values
from gatekeeper.evaluation.trial import Split, Trial
from gatekeeper.release import publish
from gatekeeper.signing import chain
from gatekeeper.synthesis.recipe import Recipe
from gatekeeper.synthesis.synthesise import TrainingSet, synthesise
from tests.commands import QUICK, edited, gatekeeper, text_of, trial_site
from tests.ledger.conftest import FIRST, Hospital, admissions
from tests.ledger.test_reuse import foreseen, verifies

_SCHEMA = Schema(
    columns=(
        *(Column(name=name, type="number") for name in ("age", "hb", "crp", "day")),
        *(Column(name=name, type="category") for name in ("ward", "died")),
    ),
    target="died",
)


def cohort(patients, seed, events=0.08, **changes):
    rng = np.random.default_rng(seed)
    died = np.where(rng.permutation(patients) < events * patients, "yes", "no")
    rows = admissions(patients, seed).assign(died=died, day=rng.integers(0, 365, patients))
    rows = rows.astype({"age": float, "day": float, "died": object}).assign(**changes)
    return Cohort.flat(_SCHEMA, rows[_SCHEMA.names])


def added_for(newcomers, released=None, rows=1000):
    training = TrainingSet(newcomers, 5, "quick", released=released or cohort(2000, 0))
    recipe = Recipe(name="boosted", model="boosted", title="Boosted", effort="quick", rows=rows)
    return synthesise(recipe, training, 0).cohort.records


def test_the_drift_among_a_few_newcomers_shows_in_their_rows():
    drift = {
        "ward": lambda rows: rows["ward"].mask(rows.index < 24, "west"),
        "day": lambda rows: 365 + rows["day"] // 12,
        "crp": lambda rows: 2 * rows["crp"],
    }
    newcomers = cohort(240, 1, events=0.16, **drift)
    added = added_for(newcomers)
    assert (added["died"] == "yes").mean() == pytest.approx(0.16, abs=0.035)
    assert (added["ward"] == "west").mean() == pytest.approx(0.1, abs=0.035)
    assert added["day"].median() == pytest.approx(380, abs=4)
    assert added["crp"].median() == pytest.approx(newcomers.records["crp"].median(), rel=0.2)


def test_a_difference_that_chance_explains_does_not():
    newcomers = cohort(240, 1, hb=lambda rows: rows["hb"] - rows["hb"].mean() + 13.27)
    assert added_for(newcomers)["hb"].mean() < 13.15


def test_added_rows_keep_the_released_rows_associations():
    released = cohort(2000, 0)
    numbers = ["age", "hb", "crp", "day"]
    added = added_for(cohort(240, 1), released, rows=300)
    apart = (added[numbers].corr() - released.records[numbers].corr()).abs().to_numpy()
    assert apart.max() < 0.03  # chance alone gives 0.058 for each pair


def test_what_the_released_rows_show_is_no_newcomers_secret(tmp_path):
    def on_wards(**patients):
        labels = [label for label, count in patients.items() for _ in range(count)]
        return lambda rows: [*labels, *rows["ward"][len(labels) :]]

    released = cohort(2000, 0, ward=on_wards(icu=40, burns=4))
    newcomers = cohort(300, 1, ward=on_wards(icu=2, burns=4))
    added = added_for(newcomers, released)
    assert "icu" in set(added["ward"]) and "burns" not in set(added["ward"])

    settings = {"schema": _SCHEMA, "smallest_cell": 5, "seed": 0, "scratch": tmp_path}
    split = Split(cohort=newcomers, held_out=np.arange(300) >= 240, released=released, **settings)
    assert rare_values(Trial.from_rows(split, added)).upper == 0
    assert rare_values(Trial.from_rows(split, added.replace("icu", "burns"))).lower > 0
    assert rare_values(Trial.from_rows(replace(split, released=None), added)).lower > 0


def test_released_histories_and_new_ones_do_not_fill_a_cell_together():
    def with_visits(*counts):
        patients = np.repeat(np.arange(len(counts)), counts)
        return Cohort.flat(_SCHEMA, cohort(len(patients), 0).records, patients)

    released, newcomers = with_visits(9, 9, 9, 9, 4, 1), with_visits(8, 2, 2, 2, 2, 1)
    assert with_released(newcomers, released).longest("main", 5) == 4


def killed(hospital, request, step):
    with mock.patch.object(publish, step, side_effect=KeyboardInterrupt):
        hospital.run(request, code=130)
    assert not (request.parent / "run/release").exists()


@pytest.mark.long
def test_kills_and_two_runs_at_once_end_in_one_extension(hospital):
    rows = admissions(FIRST + 300)
    one, other = (hospital.request(name, rows) for name in ("one", "other"))
    killed(hospital, one, "_stage")
    assert len(hospital.command("ledger", "list")["runs"]) == 1
    shutil.copytree(one.parent / "run", other.parent / "run")  # which spares it the training

    def overtaken(*arguments):
        with mock.patch.object(publish, "_stage", stage):
            killed(hospital, one, "rename_durably")  # after its entry in the ledger
        stage(*arguments)

    stage = publish._stage
    with mock.patch.object(publish, "_stage", overtaken):
        assert "Meanwhile another run" in hospital.run(other, code=2)["error"]
    killed(hospital, other, "rename_durably")
    replies = [hospital.run(request) for request in (one, other)]
    assert [reply["basis"] for reply in replies] == ["extension", "reissue"]
    entered = [run["run_id"] for run in hospital.command("ledger", "list")["runs"]]
    assert entered[1:] == [reply["run_id"] for reply in replies]
    assert hospital.file("one").read_bytes() == hospital.file("other").read_bytes()
    assert verifies(hospital, "one") and verifies(hospital, "other")


@pytest.mark.long
def test_a_month_whose_outcomes_cannot_be_predicted_is_still_added(hospital):
    rows = admissions(FIRST + 300)
    rows.loc[FIRST:, "died"] = np.random.default_rng(0).permutation(rows["died"][FIRST:])
    reply = hospital.run(hospital.request("month", rows))
    assert (reply["status"], reply["basis"]) == ("released", "extension")
    before, after = (
        next(
            f for f in record.candidate(record.decision.selected).findings if f.rule == "lift_kept"
        )
        for record in map(hospital.record, ("first", "month"))
    )
    assert after.value == pytest.approx(before.value) and after.lower < after.value * 5 / 6


def grown(hospital, request, export, first, more, *flags):
    """Release the first patients and then the others too. Returns both folders."""
    for name, patients in (("first", first), ("grown", first + more)):
        export(patients)
        out = hospital.folder / name / "run"
        reply = hospital.command("run", request, "--out", out, *QUICK, *flags)
    assert (reply["status"], reply["basis"]) == ("released", "extension")
    assert verifies(hospital, "grown")
    return (hospital.file(name).parent for name in ("first", "grown"))


@pytest.mark.long
@pytest.mark.usefixtures("unsteered")
def test_visits_and_linked_tables_are_extended_by_whole_histories(tmp_path):
    rng, patients = np.random.default_rng(0), admissions(4000).drop(columns=["ward", "sbp"])
    visits = patients.loc[patients.index.repeat(rng.integers(1, 3, 4000))]
    days = rng.integers(0, 300, len(visits)) + 300 * visits.groupby(level=0).cumcount()
    visits = visits.assign(seen=pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D"))
    visits["hb"] = rng.normal(13, 1.6, len(visits)).round(1)
    drugs = patients.loc[patients.index.repeat(rng.poisson(1.5, 4000)), ["patient_id"]]
    drugs["drug"] = rng.choice(["statin", "insulin", "warfarin"], len(drugs))

    def export(count):
        for name, rows in {"visits": visits, "drugs": drugs}.items():
            rows[rows.index < count].to_csv(tmp_path / f"{name}.csv", index=False)

    export(FIRST)
    hospital, request = Hospital(tmp_path), tmp_path / "request.yaml"
    trial_site(hospital.site)
    linked = ("--time", "seen", "--table", f"drugs={tmp_path}/drugs.csv", "--target", "died")
    gatekeeper("init", tmp_path / "visits.csv", *linked, "-o", request)
    draft = yaml.safe_load(request.read_text())
    draft["columns"]["age"]["coarsen"] = {"step": 5}
    edited(request, columns=draft["columns"], output={"format": "parquet"})
    folders = list(grown(hospital, request, export, FIRST, 300))
    ids = []
    for name in ("synthetic", "synthetic_drugs"):
        before, after = (pd.read_parquet(folder / f"{name}.parquet") for folder in folders)
        assert after[: len(before)].equals(before)
        ids.append(set(after["patient_id"][len(before) :]))
        assert not ids[-1] & set(before["patient_id"])
    assert len(ids[0]) == 300 and ids[1] < ids[0]
    said = text_of(folders[1] / "report.pdf")
    assert "Visits and linked tables This file was extended. What was measured then" in said

    draft["tables"]["drugs"]["history_rules"] = [{"kind": "once", "columns": ["drug"]}]
    stricter = hospital.command("check", edited(request, tables=draft["tables"]))
    assert stricter["basis"] == "new" and "break a rule of this request" in stricter.text


@pytest.mark.long
def test_the_epsilons_of_a_files_parts_do_not_add_up(tmp_path):
    hospital, rows = Hospital(tmp_path), admissions(4000)[["patient_id", "age", "crp", "died"]]
    trial_site(hospital.site)
    request = hospital.request("asked", rows)

    def export(count):
        rows[:count].to_csv(request.parent / "data.csv", index=False)

    before, after = grown(hospital, request, export, 3000, 1000, "--models", "privbayes")
    assert (after / "synthetic.csv").read_text().startswith((before / "synthetic.csv").read_text())
    assert [part.epsilon for part in hospital.record("grown").reuse.parts] == [8, 8]
    assert foreseen(hospital, rows)["history"]["epsilon"] == 8


@pytest.mark.long
def test_a_site_of_record_version_2_reissues_and_extends(tmp_path):
    hospital = Hospital(shutil.copytree(Path(__file__).parents[1] / "stored/v2", tmp_path / "v2"))
    old, site = hospital.folder, hospital.site
    # The stored site has no private keys, so it gets those of a new one.
    trusted, new = (site / "trust/ca.pem").read_text(), trial_site(tmp_path / "new")
    shutil.copytree(new, site, ignore=shutil.ignore_patterns("ledger.*"), dirs_exist_ok=True)
    (site / "trust/ca.pem").write_text(trusted + (new / "trust/ca.pem").read_text())
    (site / "secret").write_bytes(bytes(32))
    then = Record.model_validate_json((old / "run/audit/record.json").read_bytes()).created
    then += timedelta(hours=1)
    with mock.patch.object(chain, "datetime", SimpleNamespace(now=lambda _: then)):
        hospital.command("ledger", "restore", old / "run")

    first, earlier = simulate(2500, 0), (old / "run/release/synthetic.csv").read_text()
    with mock.patch("gatekeeper.pipeline.reuse.choice.date", SimpleNamespace(today=then.date)):
        for basis, more in (("reissue", []), ("extension", [simulate(1500, 1)])):
            rows = pd.concat([first, *more])
            rows.to_csv(old / "simulated_falls.csv", index=False, float_format="%.10g")
            reply = hospital.command(
                "run", old / "request.yaml", "--out", old / basis / "run", *QUICK
            )
            assert reply["basis"] == basis and verifies(hospital, basis)
            assert hospital.file(basis).read_text().startswith(earlier)
            assert reply["rows"] == earlier.count("\n") - 1 + sum(map(len, more))
