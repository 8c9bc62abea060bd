"""Runs under a policy that requires differential privacy."""

import pandas as pd
import pytest
import yaml

import gatekeeper
from gatekeeper.cohort.clean import learn_domains
from gatekeeper.core.decision import replay
from gatekeeper.core.schema import Domain
from gatekeeper.core.shareable import cut
from gatekeeper.pipeline.policies import load_policy
from gatekeeper.pipeline.recipes import first_recipes, shared_alpha
from gatekeeper.report import pages
from gatekeeper.synthesis.models.catalogue import CATALOGUE
from gatekeeper.synthesis.models.job import Sample
from gatekeeper.synthesis.models.private import privbayes
from tests.pipeline.ward import fresh

PRIVATE = {"pate_gan", "dp_wgan", "privbayes", "aim"}


def planned(policy):
    return first_recipes(policy, gatekeeper.Options(), None)


def test_public_dp_trains_every_model_and_shares_its_error_among_the_private_ones():
    policy, public = load_policy("public-dp"), load_policy("public")
    assert {recipe.model for recipe in planned(policy)} == set(CATALOGUE)
    assert {recipe.model for recipe in planned(public)} == set(CATALOGUE) - {"aim"}
    assert shared_alpha(planned(policy), policy) == 0.05 / (len(PRIVATE) + policy.refits + 6)
    assert (policy.privacy, policy.usefulness) == (public.privacy, public.usefulness)


def test_an_older_policy_that_requires_a_guarantee_trains_only_the_private_models(ward):
    policy = load_policy(ward.policy(differential_privacy={"required": True}))
    assert {recipe.model for recipe in planned(policy)} == PRIVATE


@pytest.mark.parametrize("confirmed", [False, True])
def test_a_drafted_rule_bars_no_private_file_and_a_confirmed_one_is_kept(
    ward, monkeypatch, confirmed
):
    def too_young(job):
        rows = fresh(job)
        domains = learn_domains(job.train, job.patients, job.schema, 11)
        rows.loc[:9, "age"] = 5
        return Sample(rows, domains | {"age": Domain(low=0, high=domains["age"].high)})

    monkeypatch.setattr(privbayes, "generate", too_young)
    columns = yaml.safe_load(ward.request.read_text())["columns"]
    columns["age"] |= {"public": {"low": 0, "high": 120}}
    rule = {"kind": "range", "column": "age", "low": 18, "public": confirmed}
    ward.edit_request(columns=columns, rules=[rule], output={"rows": 2400})
    policy = ward.policy(differential_privacy={"required": True})
    run = gatekeeper.run(
        ward.request,
        ward.out,
        ward.site,
        gatekeeper.Options(models=("privbayes",), workers=1, policy=policy),
    )

    assert run.record.decision.selected == "privbayes" and replay(run.record) == []
    ages = pd.read_csv(ward.out / "release" / "synthetic.csv")["age"]
    assert (ages < 18).sum() == (0 if confirmed else 10)
    page = " ".join(pages.html(cut(run.record)).split())
    assert "Declared ranges: age" in page and "The number of rows in the file." in page
    assert ("age stays within the range" in page) == confirmed
    assert ("does not confirm as public knowledge: 1." in page) != confirmed
