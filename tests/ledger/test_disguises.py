"""The commands know a released cohort under any disguise of its export."""

import pytest

from benchmarks.recognition import DISGUISES, export, request_for
from tests.ledger.conftest import FIRST, admissions


def checked(hospital, folder, rows, disguise):
    start, end, changes = DISGUISES[disguise]
    population = {"main": rows.drop(columns="patient_id").assign(id=rows.index)}
    tables = export(population, rows.index[int(start * FIRST) : int(end * FIRST)], changes, 10**6)
    (folder / "request.yaml").write_text(request_for(tables, folder).model_dump_json())
    return hospital.command("check", folder / "request.yaml")["history"]


@pytest.mark.parametrize("disguise", DISGUISES)
def test_check_knows_the_patients_and_not_their_likes(first_release, tmp_path, disguise):
    (release,) = checked(first_release, tmp_path, admissions(3000), disguise)["releases"]
    in_common = FIRST * (1 - DISGUISES[disguise][0])
    assert in_common <= release["shared_patients"] <= min(1.02 * in_common, FIRST)
    assert checked(first_release, tmp_path, admissions(3000, seed=1), disguise)["releases"] == []


def test_check_says_where_an_overlap_cannot_be_known(first_release):
    request = first_release.request(
        "coarse", admissions(2000, seed=1)[["patient_id", "sex", "died"]]
    )
    reply = first_release.command("check", request)
    assert reply["history"]["unknown"] == 1 and "cannot tell whether" in reply.text
