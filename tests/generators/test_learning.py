"""The models learn what is in the table."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import torch

from gatekeeper.synthesis.models.boosted.choice import toss
from gatekeeper.synthesis.models.boosted.trees import FoldedTrees
from gatekeeper.synthesis.models.neural import Adam
from tests.generators.tables import generate, job_for, labels, ward


@pytest.mark.parametrize(
    "model", ["gaussian_copula", "gaussian_multivariate", "arf", "wgan", "tabdiff", "boosted"]
)
def test_a_slope_an_outcome_and_a_sum_of_dates_survive(model):
    rows = generate(model, job_for(ward(), "fell")).rows
    age = rows.groupby("fell")["age"].mean()

    assert rows["age"].corr(rows["pressure"]) > 0.6
    assert age["yes"] - age["no"] > 7
    assert ((rows["discharged"] - rows["admitted"]).dt.days == rows["stay"]).mean() > 0.95


def test_boosted_keeps_a_rule_without_exceptions_and_the_outcome_rate():
    real = ward()
    rows = generate("boosted", job_for(real, "fell")).rows

    assert (rows["psa"].isna() == (rows["sex"] == "f")).mean() > 0.995
    assert (rows["fell"] == "yes").mean() == pytest.approx((real["fell"] == "yes").mean(), abs=0.01)


def test_boosted_does_not_learn_one_patients_many_rows():
    rng = np.random.default_rng(0)
    patients = np.repeat(np.arange(150), 12)
    real = pd.DataFrame(
        {
            "height": rng.normal(170, 10, 150)[patients],
            "secret": labels(rng.choice(["yes", "no"], 150)[patients]),
        }
    )
    rows = generate("boosted", job_for(real, "secret", patients=patients)).rows

    nearest = np.abs(real["height"].to_numpy()[:, None] - rows["height"].to_numpy()).argmin(axis=1)
    assert np.mean(rows["secret"].to_numpy()[nearest] == real["secret"]) < 0.62


def test_a_toss_gives_each_band_of_chances_its_expected_count():
    chances = np.tile([0.1, 0.7], 500)
    upper = toss(np.log(chances / (1 - chances)), 0.4, np.random.default_rng(0), systematic=True)
    assert (upper[::2].sum(), upper[1::2].sum()) == (50, 350)


def test_the_trees_are_those_of_lightgbms_python_interface():
    rng = np.random.default_rng(0)
    features = np.column_stack([rng.integers(0, 9, 900), rng.normal(size=900)]).astype(np.float32)
    labels = (features[:, 0] % 3 + features[:, 1] + rng.normal(size=900)) > 1
    start, held = rng.normal(0, 0.3, 900), np.arange(900) % 4 == 0
    options = {"objective": "binary", "verbosity": -1, "num_threads": 1, "min_data_per_group": 9}
    table = lightgbm.Dataset(
        features, labels, init_score=start, categorical_feature=[0], params=options
    )
    booster = lightgbm.train(options, table.subset(np.flatnonzero(~held).tolist()), 5)
    wanted = booster.predict(features, raw_score=True)
    with FoldedTrees(
        features, labels, start, [held], options | {"categorical_feature": 0}
    ) as trees:
        losses = [trees.grow() for _ in range(7)]
        assert trees.predict(0, features, 5) == pytest.approx(wanted)
    odds = (start + wanted)[held]
    assert losses[4] == pytest.approx(np.logaddexp(0, np.where(labels[held], -odds, odds)).sum())


@pytest.mark.parametrize("theirs", [torch.optim.Adam, torch.optim.AdamW])
def test_the_optimiser_takes_pytorchs_own_steps(theirs):
    weights = [torch.linspace(-1, 2, 6).requires_grad_() for _ in range(2)]
    settings = {"lr": 0.1, "betas": (0.5, 0.9), "weight_decay": 0.3}
    ours = Adam(weights[:1], **settings, decoupled=theirs is torch.optim.AdamW)
    for own, optimiser in zip(weights, (ours, theirs(weights[1:], **settings)), strict=True):
        for _ in range(5):
            optimiser.zero_grad()
            own.sin().sum().backward()
            optimiser.step()
    torch.testing.assert_close(*weights)
