"""Linked tables through the gate, the seal and the report."""

import json

import frictionless
import numpy as np
import pandas as pd
import pytest

import gatekeeper
from benchmarks.copied_histories import with_copies
from gatekeeper.core.errors import InputError, VerificationError
from gatekeeper.core.shareable import cut
from gatekeeper.demo.kidney_clinic import simulate_histories, write_linked_demo
from gatekeeper.report import pages
from tests.pipeline.ward import failed_rules

PATIENTS = 3000
OF_HISTORIES = ("rows_per_patient", "carry_over", "table_relations")
STEMS = {"patients": "", "labs": "_labs", "diagnoses": "_diagnoses"}


@pytest.fixture
def clinic(ward):
    ward.request = write_linked_demo(ward.folder / "clinic", PATIENTS, 0)
    ward.skipped.remove("describe")
    return ward


def audit(clinic, synthetic):
    for side, tables in {"made": synthetic, "held": simulate_histories(PATIENTS // 2, 2)}.items():
        for name, rows in tables.items():
            rows.to_csv(clinic.folder / f"{side}{STEMS[name]}.csv", index=False)
    files = clinic.folder / "made.csv", clinic.folder / "held.csv"
    options = clinic.options(effort="quick")
    return gatekeeper.audit(clinic.request, *files, clinic.out, clinic.site, options)


def test_every_file_is_released_described_and_sealed(clinic):
    options = gatekeeper.Options(models=("boosted",), effort="quick", workers=1)
    run = gatekeeper.run(clinic.request, clinic.out, clinic.site, options)
    release = clinic.out / "release"
    assert [file.name for file in run.record.files] == [f"synthetic{s}.csv" for s in STEMS.values()]
    assert frictionless.validate(str(release / "datapackage.json")).valid
    resources = json.loads((release / "datapackage.json").read_text())["resources"]
    assert [len(r["schema"].get("foreignKeys", ())) for r in resources] == [0, 1, 1]

    measured = {
        m.metric: m for m in run.record.candidate(run.record.decision.selected).measurements
    }
    assert all(measured[name].score > 0.9 for name in OF_HISTORIES)
    assert set(OF_HISTORIES) <= set(run.record.ranking.screening_metrics)
    for language in ("en", "de"):
        page = pages.html(cut(run.record).model_copy(update={"language": language}))
        assert "labs: egfr value" in page and "unlinked" not in page
        assert all(file.sha256 in page for file in run.record.files)

    assert gatekeeper.verify(release, clinic.trust).release
    labs = pd.read_csv(release / "synthetic_labs.csv")
    labs[1:].to_csv(release / "synthetic_labs.csv", index=False)
    with pytest.raises(VerificationError, match="synthetic_labs"):
        gatekeeper.verify(release, clinic.trust)


def test_fresh_histories_pass(clinic):
    assert audit(clinic, simulate_histories(PATIENTS, 1)).status == "released"


@pytest.mark.parametrize("disguised", [False, True])
def test_one_history_in_a_hundred_copied_is_refused(clinic, disguised):
    real, fresh = (simulate_histories(PATIENTS, seed) for seed in (0, 1))
    rng = np.random.default_rng(0)
    run = audit(clinic, with_copies(fresh, real, "patient_id", "day", 0.01, disguised, rng))
    assert run.status == "refused" and "copies" in failed_rules(run, "external")


def test_no_guarantee_is_claimed_for_histories(clinic):
    with pytest.raises(InputError, match="not supported for visits or linked tables"):
        gatekeeper.check(clinic.request, clinic.site, clinic.options(policy="public-dp"))
