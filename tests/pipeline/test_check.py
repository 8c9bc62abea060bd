import pytest

import gatekeeper
from gatekeeper.cli.main import main

RULE = {"kind": "range", "column": "age", "low": 0}


def check(ward, **options):
    return gatekeeper.check(ward.request, ward.site, ward.options(**options))


def test_a_cohort_can_suit_one_policy_and_not_the_other(ward):
    outlook = check(ward)
    assert (outlook.cohort_large_enough, outlook.candidates, outlook.warnings) == (True, 12, ())
    assert check(ward, policy="public").patients_needed == 690
    ward.data.write_text("".join(ward.data.read_text().splitlines(keepends=True)[:501]))
    outlook = check(ward, policy="public")
    assert not outlook.cohort_large_enough
    assert "690 patients" in outlook.warnings[-1].fix


@pytest.mark.parametrize(
    ("required", "public", "warned"), [(True, False, 1), (True, True, 0), (False, False, 0)]
)
def test_rules_that_a_private_file_would_not_keep_are_raised(ward, required, public, warned):
    ward.edit_request(rules=[RULE | {"public": public}])
    outlook = check(ward, policy=ward.policy(differential_privacy={"required": required}))
    assert sum("public: true" in warning.fix for warning in outlook.warnings) == warned


def test_every_problem_is_named_at_once(ward, capsys):
    ward.data.unlink()
    (ward.site / "keys/seal.key").unlink()
    assert main(["check", str(ward.request), "--site", str(ward.site), "--models", "gpt"]) == 2
    said = capsys.readouterr().err
    assert all(cause in said for cause in ("simulated_falls.csv", "seal.key", "gpt"))


@pytest.mark.parametrize(("rows", "warned"), [(10, 1), (2000, 0)])
def test_a_file_too_small_to_be_useful_is_raised(ward, rows, warned):
    ward.edit_request(output={"rows": rows})
    assert sum("output.rows" in warning.cause for warning in check(ward).warnings) == warned


def test_more_rows_than_a_sheet_holds_are_refused_before_any_training(ward):
    ward.edit_request(output={"format": "xlsx", "rows": 1_100_000})
    with pytest.raises(gatekeeper.InputError, match="Excel sheet holds at most"):
        check(ward)
