import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gatekeeper.core.decision import assess, decide, replay
from gatekeeper.core.measurement import Finding, Measurement
from gatekeeper.core.policy import Caps, Policy
from gatekeeper.core.record import Control, History, PrivacyBudget, Record
from gatekeeper.core.rehearsal import Rehearsal
from gatekeeper.core.rules import RULES, rule_set
from gatekeeper.core.shareable import cut
from tests.records import (
    HARMLESS,
    LEAK,
    candidate,
    caught_control,
    findings,
    make_record,
    shipped_policy,
)

CONTROLLED, PUBLIC = shipped_policy("controlled-research"), shipped_policy("public")
BOTH = pytest.mark.parametrize("policy", [CONTROLLED, PUBLIC], ids=lambda policy: policy.name)
BUDGET = PrivacyBudget(epsilon=2, delta=1e-6)


def decide_on(*candidates, policy=CONTROLLED, history=None, **changed):
    control = changed.pop("control", caught_control())
    order = [c.name for c in candidates]
    return decide(candidates, order, control, policy, history or History(), **changed)


def test_the_first_that_passes_is_selected():
    decision = decide_on(candidate("a", **LEAK), candidate("b"), candidate("c"))
    assert (decision.status, decision.selected) == ("released", "b")


def test_a_policy_with_a_signoff_does_not_release_by_itself():
    assert decide_on(candidate("a"), policy=PUBLIC).status == "awaiting_signoff"


def test_screening_alone_never_releases():
    decision = decide_on(candidate("a", stage="screened"))
    assert (decision.status, decision.assessments["a"].verdict) == ("refused", "not_assessed")


@BOTH
@pytest.mark.parametrize("rule", [rule.name for rule in RULES])
@pytest.mark.parametrize("left_out", [True, False])
def test_a_failed_or_missing_finding_refuses(policy, rule, left_out):
    kept = tuple(finding for finding in findings() if finding.rule != rule)
    failed = () if left_out else (Finding(rule=rule, status="failed", reason="ValueError"),)
    decision = decide_on(
        candidate("a").model_copy(update={"findings": kept + failed}), policy=policy
    )
    assert (decision.status, decision.assessments["a"].verdict) == ("refused", "inconclusive")


def test_a_crashed_metric_refuses():
    crashed = Measurement(metric="x", family="privacy", status="failed", reason="ValueError")
    assert not decide_on(candidate("a").model_copy(update={"measurements": (crashed,)})).selected


@pytest.mark.parametrize("control", [None, Control(leak="copy", share=1, findings=findings())])
def test_a_missed_control_makes_the_run_inconclusive(control):
    decision = decide_on(candidate("a"), control=control)
    assert (decision.selected, decision.obstacles) == (None, ("control_not_caught",))
    assert decision.assessments["a"].verdict == "inconclusive"


@pytest.mark.parametrize(
    ("caps", "history", "obstacle"),
    [
        (Caps(releases=2), History(release_count=2), "release_cap"),
        (Caps(attempts=3), History(attempts=3), "attempt_cap"),
        (Caps(epsilon=3), History(epsilon=1.5), "epsilon_cap"),
    ],
)
def test_caps(caps, history, obstacle):
    policy, private = CONTROLLED.model_copy(update={"caps": caps}), candidate("a", budget=BUDGET)
    assert decide_on(private, policy=policy).selected == "a"
    assert decide_on(private, policy=policy, history=history).obstacles == (obstacle,)


@pytest.mark.parametrize(("alone", "named"), [(0.58, True), (0.63, False), (None, False)])
def test_earlier_releases_are_named_only_if_the_file_passes_without_them(alone, named):
    rehearsal = Rehearsal(alone_value=alone and alone - 0.02, alone_upper=alone)
    pooled = candidate("a", membership=(0.61, 0.62, 0.64))
    decision = decide_on(pooled.model_copy(update={"rehearsal": rehearsal}))
    assert decision.status == "refused" and ("earlier_releases" in decision.obstacles) == named


def test_a_policy_can_require_differential_privacy():
    dp = CONTROLLED.differential_privacy.model_copy(update={"required": True})
    policy = CONTROLLED.model_copy(update={"differential_privacy": dp})
    assert decide_on(candidate("a"), candidate("b", budget=BUDGET), policy=policy).selected == "b"


def test_a_broken_clinical_rule_refuses():
    assert not decide_on(candidate("a").model_copy(update={"rule_breaks": 1})).selected


@BOTH
@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    before=st.dictionaries(st.sampled_from(RULES), st.floats(0, 4), max_size=2),
    worse=st.dictionaries(st.sampled_from(RULES), st.floats(0, 4), min_size=1),
)
def test_a_worse_measurement_never_improves_a_verdict(policy, before, worse):
    def verdict(*shifts):
        bounds = dict(HARMLESS)
        for rule, by in (pair for shift in shifts for pair in shift.items()):
            step = -by if rule.test == "floor" else by
            bounds[rule.name] = tuple(bound + step for bound in bounds[rule.name])
        found = assess(candidate("a", **bounds), policy, History())
        return ["fail", "inconclusive", "pass"].index(found.verdict)

    assert verdict(before, worse) <= verdict(before)


@pytest.mark.parametrize("status", ["released", "awaiting_signoff", "refused"])
def test_a_stored_record_replays(status):
    record = Record.model_validate_json(make_record(status).model_dump_json())
    assert (record.decision.status, replay(record)) == (status, [])


def test_replay_notices_a_decision_that_does_not_follow():
    forged = make_record().model_copy(update={"candidates": make_record("refused").candidates})
    assert "its measurements give refused" in replay(forged)[0]


@pytest.mark.parametrize(
    ("bounds", "version", "verdict"),
    [
        ((1.7, 6.9, 68), 3, "inconclusive"),
        ((1.7, 6.9, 68), 2, "pass"),
        ((0.9, 3.5, 20), 3, "pass"),
        ((2.0, 2.7, 3.8), 3, "pass"),
        ((3.1, 15, 1000), 3, "fail"),
    ],
)
def test_an_alarm_above_its_level_does_not_pass_unless_chance_explains_it(bounds, version, verdict):
    rules = rule_set(version, make_record().unasked)
    assert assess(candidate("a", outliers=bounds), CONTROLLED, History(), rules).verdict == verdict


def test_rounding_for_the_recipient_leaves_an_alarm_on_its_side_of_the_level():
    document = CONTROLLED.model_dump()
    document["privacy"]["outliers"]["limit"] = 2.97
    close = candidate("boosted", outliers=(1.4, 2.96, 9))
    record = make_record(policy=Policy(**document), candidates=(close,))
    assert record.decision.selected and replay(cut(record)) == []
