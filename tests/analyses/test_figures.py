"""The real figures that nobody declared: which are read, how many, and what they buy."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.analyses import made_up
from gatekeeper.analyses.battery import battery
from gatekeeper.analyses.figures import aimed_at
from gatekeeper.core import pooling
from gatekeeper.core.analysis import Analysis
from gatekeeper.core.measurement import Finding
from gatekeeper.core.record import EarlierRelease, History
from gatekeeper.pipeline.policies import load_policy
from gatekeeper.pipeline.recipes import figures_afforded, safer, steered
from gatekeeper.synthesis.recipe import Recipe
from gatekeeper.synthesis.steering import choose
from tests.analyses.trial import cohort_of, simulated
from tests.records import candidate, make_record


def test_undeclared_logistic_estimates_come_near_the_real_ones():
    real, drawn = cohort_of(made_up(1500, 0)), cohort_of(made_up(4500, 1))

    def near(patients):
        found = battery(real, drawn.of(patients), 5, 0)
        return next(np.mean(off <= 1) for name, off, _ in found if name == "logistic")

    assert near(choose(drawn, 1500, aimed_at(real, 5, 80), 0)) > 0.9 > 0.7 > near(np.arange(1500))


def test_the_battery_takes_the_declared_event_and_not_the_commonest_label():
    def with_status(rows, others):
        status = np.where(rows["age"] > 66, "dead", np.resize(others, len(rows)))
        ended = Analysis(kind="cox", time="d.time", event="end", event_value="dead", exposure="sex")
        return cohort_of(rows.assign(end=status.astype(object)).drop(columns="age"), ended)

    rows = simulated(600, 0)
    real, alike = with_status(rows, ["alive"]), with_status(rows, ["alive", "moved"])
    off = next(off for name, off, _ in battery(real, alike, 5, 0) if name == "cox")
    assert len(off) and off.max() < 1e-6


def test_no_figure_rests_on_a_few_patients_or_is_moved_far_by_one():
    rows = simulated(600, 0).assign(cost=np.random.default_rng(0).lognormal(0, 2.5, 600))
    rare = np.arange(600) < 12
    rows["rare"] = np.where(rare, "yes", "no").astype(object)
    rows.loc[rare, "died"] = [1.0] * 2 + [0.0] * 10
    aims = aimed_at(cohort_of(rows), 5, 400)
    figures = aims.figures
    crossed = [{figures.features[index].column for index in each} for each in figures.products]
    assert {"rare"} in crossed and {"died", "sex"} in crossed and {"rare", "died"} not in crossed
    moves = aims.by_patient(aims.real)
    assert (np.abs(moves).max(axis=0) / np.linalg.norm(moves, axis=0)).max() <= 0.5


@pytest.mark.parametrize(
    "odd",
    [
        lambda rows: rows[["sex"]],
        lambda rows: rows[["age"]].assign(age=np.nan, same=1.0),
        lambda rows: rows.assign(copy=rows["age"], huge=rows["change"] * 1e30),
        lambda rows: rows.assign(day=pd.to_datetime(rows["age"] * 100, unit="D")),
        lambda rows: rows.assign(name=rows.index.astype(str).astype(object)),
    ],
)
def test_any_table_can_be_steered_and_questioned(odd):
    real = cohort_of(odd(simulated(200, 0)), patients=np.arange(200) // 2)
    drawn = cohort_of(odd(simulated(400, 1)))
    chosen = choose(drawn, 200, aimed_at(real, 5, 40), 0)
    assert len(set(chosen)) == 200
    assert len(list(battery(real, drawn.of(chosen), 5, 0))) == 5


def test_a_rare_group_keeps_its_size_however_many_figures_rest_on_it():
    def table(patients, share, seed):
        rng = np.random.default_rng(seed)
        rows = pd.DataFrame(rng.integers(0, 4, (patients, 14)).astype(float)).add_prefix("x")
        return cohort_of(rows.assign(rare=1.0 * (np.arange(patients) % round(1 / share) == 0)))

    drawn = table(9000, 1 / 65, 1)
    chosen = choose(drawn, 5000, aimed_at(table(5000, 1 / 50, 0), 5, 700), 0)
    assert drawn.records["rare"].iloc[chosen].sum() == pytest.approx(100, abs=10)  # one error


POLICY = load_policy("controlled-research")


def facts_of(patients):
    sizes = {"rows": patients, "patients": patients, "train_patients": patients * 4 // 5}
    return make_record().cohort.model_copy(update=sizes)


def afforded(patients, *earlier, step=0):
    releases = [EarlierRelease.model_construct(membership_upper=bound) for bound in earlier]
    history = History.model_construct(releases=releases, release_count=len(releases))
    return figures_afforded(facts_of(patients), history, POLICY, 0.002, 0, step)


def test_where_room_is_tight_our_model_gives_way_to_more_figures():
    def planned(model, patients):
        recipe, facts = Recipe(name=model, model=model, title=""), facts_of(patients)
        return steered(recipe, facts, lambda step: afforded(patients, step=step), POLICY)

    ours, other = planned("boosted", 1200), planned("arf", 1200)
    assert (ours.regularisation, other.regularisation) == (1, 0) and ours.figures > other.figures
    assert planned("boosted", 30_000).regularisation == 0


def test_a_large_cohort_leaves_half_for_later_files_and_a_spent_one_reads_nothing():
    first = pooling.auc_of_figures(afforded(30_000), 24_000)
    assert afforded(30_000) > 500 and pooling.pooled_auc([first + 0.01] * 2) < 0.6
    assert 0 < afforded(30_000, 0.58) < afforded(30_000)
    assert max(afforded(30_000, 0.6), afforded(30_000, None), afforded(250)) < 10


@pytest.mark.parametrize(("informed", "refit"), [(0.53, ""), (0.58, "-refit1"), (0.6, "-refit2")])
def test_fewer_figures_are_the_first_step_to_a_safer_file(informed, refit):
    parts = {"tracing": 0.61, "informed": informed}
    found = Finding(rule="membership", value=0.61, lower=0.59, upper=0.63, parts=parts)
    changes = {"findings": (found,), "figures": 100, "rows": 2000, "rehearsal": None}
    recipe = Recipe(name="boosted", model="boosted", title="", rows=2000, figures=100)
    step = safer(recipe, candidate("boosted").model_copy(update=changes), 2000, 0.57)
    assert (step.name, step.figures, step.rows) == (f"boosted-figures50{refit}", 50, 2000)
