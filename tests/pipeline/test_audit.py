import pandas as pd
import pytest

import gatekeeper
from gatekeeper.core.errors import InputError
from gatekeeper.demo.falls import simulate
from tests.pipeline.ward import PATIENTS, failed_rules, verdicts


def others(patients, seed):
    rows = simulate(patients, seed)
    return rows.assign(patient_id=[f"S{seed}-{number}" for number in range(patients)])


def audit(ward, synthetic, holdout):
    files = []
    for name, rows in (("synthetic", synthetic), ("holdout", holdout)):
        files.append(None if rows is None else ward.folder / f"{name}.csv")
        if rows is not None:
            rows.to_csv(files[-1], index=False)
    return gatekeeper.audit(ward.request, *files, ward.out, ward.site, ward.options())


def test_an_honest_file_is_cleaned_and_approved_without_its_ids(ward):
    rows = others(PATIENTS, 1)
    rows.loc[0, ["age", "diagnosis"]] = 140, "Z99.9"
    run = audit(ward, rows, others(PATIENTS // 4, 2))
    released = pd.read_csv(run.file)
    assert verdicts(run) == {"external": "pass"} and "patient_id" not in released
    assert released.age.max() < 110 and "Z99.9" not in set(released.diagnosis)
    assert gatekeeper.verify(ward.out / "release", ward.trust).release


def test_a_copy_with_new_ids_is_refused(ward):
    rows = pd.read_csv(ward.data).assign(patient_id=range(PATIENTS))
    run = audit(ward, rows, others(PATIENTS // 4, 2))
    assert run.status == "refused" and "membership" in failed_rules(run, "external")


def test_an_emptied_column_is_named(ward):
    rows = pd.read_csv(ward.data).assign(creatinine=None)
    with pytest.raises(InputError, match="creatinine"):
        audit(ward, rows, others(PATIENTS // 4, 2))


def test_without_a_holdout_the_outcome_is_inconclusive(ward):
    run = audit(ward, others(PATIENTS, 1), None)
    assert run.status == "refused" and verdicts(run) == {"external": "inconclusive"}
    assert run.record.decision.obstacles == ("no_holdout",)


def test_training_patients_are_no_holdout(ward):
    with pytest.raises(InputError, match="100 patients of the holdout are also"):
        audit(ward, others(PATIENTS, 1), pd.read_csv(ward.data)[:100])
