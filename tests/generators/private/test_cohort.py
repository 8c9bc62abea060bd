"""The domain step, seen through the cheapest model."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from gatekeeper.cohort.clean import POOLED, as_numbers, clean
from gatekeeper.core.errors import GatekeeperError
from gatekeeper.core.schema import Domain
from gatekeeper.synthesis.models.private.coded_table import cap_rows
from gatekeeper.synthesis.models.private.privbayes import generate


def test_capping_keeps_everyone_and_no_more_than_the_cap():
    patients = np.array([9, 3, 9, 9, -1, 3, 9])
    kept, starts = cap_rows(patients, 2)
    assert patients[kept].tolist() == [-1, 3, 3, 9, 9]
    assert starts.tolist() == [0, 1, 3]
    assert len(set(kept)) == 5


@pytest.mark.parametrize("epsilon", [1, 8, 1000])
def test_a_lone_patient_never_shows_however_many_rows_they_have(make_job, ward, epsilon):
    ward["smoker"][1][:500], ward["age"][1][:500] = "pipe", 117
    ward["cost"] = ("number", np.r_[np.full(500, 0.123456), np.arange(3500) / 10 + 5])
    patients = np.maximum(np.arange(4000), 499)
    sample = generate(make_job(epsilon, patients, rows_per_patient=500, **ward))
    assert sample.domains["smoker"].categories == ("no", "yes")
    assert sample.domains["age"].high != 117
    assert sample.domains["cost"].decimals == 1
    assert sample.domains["cost"].low != 0.123456
    assert "pipe" not in set(sample.rows["smoker"])


def test_the_size_is_a_noisy_count_of_the_capped_rows(make_job, ward):
    job = make_job(1, np.arange(4000) // 4, rows_per_patient=2, **ward)
    sizes = [len(generate(job).rows) for _ in range(4)]
    assert len(set(sizes)) > 1
    assert np.mean(sizes) == pytest.approx(2000, abs=200)


def test_rare_labels_are_pooled_and_gaps_kept(make_job, ward):
    codes = ["b"] * 800 + ["a"] * 1600 + [None] * 1000 + [f"rare {i}" for i in range(600)]
    sample = generate(make_job(**ward, code=("category", codes)))
    assert sample.domains["code"].categories == ("a", "b", POOLED)
    assert sample.rows["code"].isna().mean() == pytest.approx(0.25, abs=0.05)
    assert (sample.rows["code"] == POOLED).mean() == pytest.approx(0.15, abs=0.05)


def test_a_mass_at_zero_and_gaps_survive(make_job, ward):
    costs = np.random.default_rng(1).lognormal(7, 1, 4000).round(2)
    costs[:1600], costs[1600:2400] = 0, np.nan
    sample = generate(make_job(**ward, cost=("number", costs)))
    made = sample.rows["cost"]
    assert (made == 0).mean() == pytest.approx(0.4, abs=0.05)
    assert made.isna().mean() == pytest.approx(0.2, abs=0.05)
    assert made[made > 0].median() == pytest.approx(np.exp(7), rel=0.25)
    assert sample.domains["cost"].decimals == 2


SPREAD = np.random.default_rng(2).normal(size=4000)
MARCH = pd.Timestamp("2021-03-15")


@pytest.mark.parametrize(
    ("kind", "values"),
    [
        ("number", (5 + SPREAD) * 1e-9),
        ("number", (5 + SPREAD) * 1e12),
        ("number", (7.4 + SPREAD / 20).round(2)),
        ("number", (SPREAD * 30).round(1)),
        ("integer", (SPREAD * 5 - 1000).round()),
        ("date", MARCH + pd.to_timedelta((SPREAD * 20).round(), "D")),
        ("date", MARCH + pd.to_timedelta((SPREAD * 5000).round() - 20_000, "D")),
        ("datetime", MARCH + pd.to_timedelta((SPREAD * 1e6).round(), "s")),
    ],
)
def test_any_scale_is_found_and_the_bounds_lie_inside_the_data(make_job, ward, kind, values):
    job = make_job(died=ward["died"], value=(kind, values))
    sample = generate(job)
    real, made = as_numbers(job.train["value"]), as_numbers(sample.rows["value"])
    quartiles = [np.quantile(numbers, [0.25, 0.5, 0.75]) for numbers in (real, made)]
    assert np.abs(quartiles[0] - quartiles[1]).max() < 0.35 * real.std()
    assert real.min() < sample.domains["value"].low < sample.domains["value"].high < real.max()
    assert sample.rows["value"].dtype == job.train["value"].dtype
    pd.testing.assert_frame_equal(clean(sample.rows, job.schema, sample.domains).rows, sample.rows)


def test_declared_domains_are_used_as_they_stand(make_job, ward):
    ward["smoker"] += (Domain(categories=("unknown", "yes", "no")),)
    ward["age"] += (Domain(low=29.5, high=60),)
    ward["dose"] = ("number", ward["age"][1] / 7, Domain(low=4, decimals=1))
    sample = generate(make_job(**ward))
    assert sample.domains["smoker"].categories == ("no", "yes", "unknown")
    assert sample.domains["age"] == Domain(low=29.5, high=60, decimals=0)
    assert (sample.rows["age"].min(), sample.rows["age"].max()) == (30, 60)
    assert sample.rows["dose"].min() == 4
    assert sample.rows["dose"].equals(sample.rows["dose"].round(1))


def test_a_declared_range_serves_a_cohort_too_small_to_show_one(make_job):
    age = ("integer", np.arange(20.0, 100), Domain(low=18, high=110))
    rows = generate(make_job(1, died=("boolean", ["0", "1"] * 40), age=age)).rows
    assert rows["age"].between(18, 110).all()


def test_a_column_that_nothing_is_known_of_stays_empty(make_job, ward):
    ward["note"] = ("category", [None] * 3996 + ["secret"] * 4)
    ward["level"] = ("number", [np.nan] * 3996 + [5.5] * 4)
    sample = generate(make_job(**ward))
    assert sample.rows[["note", "level"]].isna().all(axis=None)
    assert sample.domains["note"].categories == sample.domains["level"].categories == ()


def test_no_budget_no_rows(make_job, ward):
    with pytest.raises(GatekeeperError, match="no privacy budget"):
        generate(replace(make_job(**ward), budget=None))
