from pathlib import Path

import pytest
import yaml

from gatekeeper.core import rules
from gatekeeper.core.decision import replay
from gatekeeper.core.errors import InputError
from gatekeeper.core.policy import Policy
from gatekeeper.core.record import Record
from gatekeeper.pipeline.policies import load_policy
from tests.records import candidate, make_record, shipped_policy

STORED = Path(__file__).parents[1] / "stored/v1/run/audit/record.json"


def test_version_1_is_frozen():
    assert [(rule.name, rule.kind[0], rule.test) for rule in rules.rule_set(1).rules] == [
        ("membership", "p", "ceiling"),
        ("top_ranked", "p", "tripwire"),
        ("outliers", "p", "tripwire"),
        ("copies", "p", "tripwire"),
        ("singling_out", "p", "ceiling"),
        ("linkability", "p", "ceiling"),
        ("inference", "p", "ceiling"),
        ("rare_values", "p", "ceiling"),
        ("lift_kept", "u", "floor"),
        ("column_shapes", "u", "floor"),
    ]


def test_a_rule_that_only_a_later_version_has_leaves_an_older_record_alone():
    record = Record.model_validate_json(STORED.read_bytes())
    assert replay(record) == []
    assert replay(record.model_copy(update={"version": 2}))


@pytest.mark.parametrize(
    ("version", "rule", "status"),
    [(2, "lift_kept", "released"), (2, "membership", "refused"), (1, "lift_kept", "refused")],
)
def test_only_a_floor_that_depends_on_the_request_can_be_left_out(version, rule, status):
    whole = candidate("boosted")
    lacking = whole.model_copy(update={"findings": [f for f in whole.findings if f.rule != rule]})
    unasked = (*make_record().unasked, rule)
    record = make_record(version=version, candidates=(lacking,), unasked=unasked)
    assert record.decision.status == status
    assert make_record(candidates=(lacking,)).decision.status == "refused"


def test_no_privacy_rule_depends_on_the_request():
    assert not [rule for rule in rules.RULES if rule.kind == "privacy" and rule.asked_for]


@pytest.mark.parametrize(
    ("kind", "rule", "limit"),
    [
        ("privacy", "membership", 60),
        ("privacy", "membership", 0.1),
        ("privacy", "copies", 1),
        ("privacy", "inference", 20),
        ("privacy", "outliers", 1000),
        ("usefulness", "lift_kept", 75),
    ],
)
def test_a_limit_outside_its_meaningful_range_is_refused(tmp_path, kind, rule, limit):
    document = shipped_policy("public").model_dump(mode="json")
    document[kind][rule]["limit"] = limit
    (tmp_path / "ours.yaml").write_text(yaml.safe_dump(document))
    with pytest.raises(InputError, match=f"`{kind}.{rule}` is {limit}"):
        load_policy(tmp_path / "ours.yaml")
    assert Policy.model_validate(document).problems()  # a record that holds it still opens
