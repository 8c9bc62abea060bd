"""The informed attacker, rehearsals and pooling in whole runs, on made-up generators."""

import numpy as np
import pandas as pd
import pytest

from gatekeeper.cohort.cohort import Cohort
from gatekeeper.core.measurement import Finding
from gatekeeper.core.record import Candidate, EarlierRelease, History
from gatekeeper.core.rehearsal import Rehearsal
from gatekeeper.core.schema import Column, Schema
from gatekeeper.demo.falls import write_demo
from gatekeeper.execution.options import Options
from gatekeeper.pipeline import run as run_module
from gatekeeper.pipeline.policies import load_policy
from gatekeeper.pipeline.recipes import first_recipes, first_round, safer
from gatekeeper.pipeline.steps import Fold
from gatekeeper.report import pages
from gatekeeper.synthesis.recipe import Recipe
from tests.pipeline.ward import fresh, verdicts
from tests.records import candidate


def membership(run, name="fresh"):
    return next(f for f in run.record.candidate(name).findings if f.rule == "membership")


def after(monkeypatch, *releases):
    known = {"run_id": "r", "date": "2025-01-01", "recipient": "R", "policy": "p"}
    earlier = tuple(EarlierRelease(**known, shared_patients=9, **each) for each in releases)
    history = History(releases=earlier, release_count=len(earlier))
    monkeypatch.setattr("gatekeeper.ledger.recognition.Recognition.history", lambda *_: history)
    monkeypatch.setattr(run_module, "store_earlier_files", lambda *_: ())


def test_a_cohort_too_small_for_one_split_is_decided_by_rehearsals(ward):
    write_demo(ward.folder / "small", 500, 0).with_name(ward.data.name).replace(ward.data)
    ward.models(fresh=fresh)
    run = ward.run(policy=ward.policy(usefulness={"lift_kept": {"limit": 0.3, "source": "Test"}}))
    rehearsal = run.record.candidate("fresh").rehearsal
    assert run.status == "released" and rehearsal.rehearsals == 25
    own = rehearsal.own[0]
    assert own.upper > 0.6 > membership(run).upper and not rehearsal.contradicted
    assert {"informed", "calibrated"} < set(membership(run).parts)
    assert "rehearsed 25 times" in pages.html(run.record)


def test_earlier_releases_count_and_can_leave_no_room(ward, monkeypatch):
    ward.models(fresh=fresh)
    after(monkeypatch, {"membership_upper": 0.5695}, {"membership_upper": 0.5695})
    run = ward.run()
    found, rehearsal = membership(run), run.record.candidate("fresh").rehearsal
    assert verdicts(run) == {"fresh": "inconclusive"} and "pooled" in found.reason
    assert rehearsal.alone_upper < 0.6 < found.upper and rehearsal.pooled == 2


def test_an_earlier_release_that_cannot_be_bounded_refuses_with_the_reason(ward, monkeypatch):
    ward.models(fresh=fresh)
    after(monkeypatch, {"model": "external", "rows": 100})
    run = ward.run()
    assert run.status == "refused" and "2025-01-01" in membership(run).reason


def test_a_recipe_that_fails_on_other_patients_lets_nothing_out(ward):
    ward.models(fresh=lambda job: fresh(job) if len(job.train) > 2000 else 1 / 0)
    run = ward.run()
    assert run.status == "refused" and "refit on other patients" in membership(run).reason


def test_a_round_holds_out_each_patient_once():
    assert (sum(Fold(round=1, number=n, of=5).held_out(23) for n in range(5)) == 1).all()


def test_the_ladder_gives_up_spare_rows_then_detail_then_rows():
    (recipe,) = first_recipes(load_policy("public"), Options(models=["boosted"]), 10_000)
    names = []
    for measured in (0.7, 0.62, 0.61, 0.6):
        made = Candidate(
            **recipe.model_dump(include={"name", "model", "title", "rows"}),
            stage="audited",
            rehearsal=Rehearsal(alone_value=measured),
        )
        recipe = safer(recipe, made, training_rows=1000, aim=0.57)
        names.append(recipe.name.removeprefix("boosted-"))
    assert names == ["rows1000", "refit1-rows1000", "refit2-rows1000", "refit2-rows360"]
    assert recipe.rows_asked == 10_000 and safer(recipe, made, 1000, aim=0.5) is None


@pytest.mark.parametrize(
    ("options", "effort"),
    [({}, "quick"), ({"full_budgets": True}, "standard"), ({"effort": "full"}, "standard")],
)
def test_neural_models_start_the_race_one_effort_lower(options, effort):
    options = Options(models=["ctgan", "boosted"], **options)
    recipes = first_recipes(load_policy("public"), options, None)
    first = [first_round(recipe, recipes, options, numbered(1000)) for recipe in recipes]
    assert [(r.effort, r.rows) for r in first] == [(effort, None), (options.effort, None)]


def numbered(patients):
    schema = Schema(columns=(Column(name="x", type="number"),))
    return Cohort.flat(schema, pd.DataFrame({"x": np.arange(patients, dtype=float)}))


def test_a_very_large_file_is_drawn_only_by_those_who_can_still_win():
    options = Options(models=["privbayes", "boosted"])
    recipes = first_recipes(load_policy("public"), options, None)
    cohort = numbered(150_000)
    assert {first_round(r, recipes, options, cohort).rows for r in recipes} == {50_000}
    assert first_round(recipes[0], recipes[:1], options, cohort).rows is None


def test_a_leak_far_beyond_the_aim_takes_the_whole_ladder_in_one_refit():
    recipe = Recipe(name="boosted", model="boosted", title="", rows=9000, figures=120)
    parts = {"tracing": 0.54, "informed": 0.57}
    found = Finding(rule="membership", value=0.57, lower=0.55, upper=0.59, parts=parts)
    changes = {"findings": (found,), "figures": 120, "rows": 9000, "rehearsal": None}
    step = safer(recipe, candidate("boosted").model_copy(update=changes), 9000, 0.532)
    assert (step.figures, step.regularisation) == (0, 2) and 3000 < step.rows < 3600


def test_a_model_that_copies_is_not_offered_fewer_rows():
    recipe = Recipe(name="wgan", model="wgan", title="WGAN")
    leaking = {"membership": (0.7, 0.75, 0.8)}
    overfitted, copying = (
        candidate("wgan", **leaking | more).model_copy(update={"rows": 2000})
        for more in ({}, {"copies": (0.1, 0.2, 0.3)})
    )
    assert safer(recipe, overfitted, 2000, 0.58).rows < 2000
    assert safer(recipe, copying, 2000, 0.58) is None
