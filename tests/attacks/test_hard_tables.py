"""Narrow extracts and a household survey, where copies are hard to tell from chance."""

from functools import partial

import numpy as np
import pytest

from benchmarks import calibration_leaks as planting
from benchmarks import hard_tables
from benchmarks.calibration import CONTROLLED, failed_rules
from gatekeeper.core.gate import judge
from gatekeeper.core.measurement import Finding
from gatekeeper.core.record import Record
from gatekeeper.core.rules import RULES
from gatekeeper.core.shareable import cut
from gatekeeper.evaluation.attacks import findings
from gatekeeper.evaluation.attacks.copies import copies, detection_limit
from gatekeeper.evaluation.attacks.views import released
from tests.commands import QUICK, drafted, gatekeeper, text_of, trial_site

ROWS, PATIENTS = hard_tables.narrow(8)  # age, BMI and outcome; one patient in eight has a twin
UNDECIDED = {"lower": 1.7, "value": 6.9, "upper": 68}


def record_in(folder):
    return Record.model_validate_json((folder / "audit/record.json").read_bytes())


def undecided_on_the_holdout(patch):
    measure = findings._MEASURES["outliers"]

    def outliers(trial, thorough):
        is_rehearsal = trial.split.alpha > 0.1
        return measure(trial, thorough) if is_rehearsal else Finding(rule="outliers", **UNDECIDED)

    patch.setitem(findings._MEASURES, "outliers", outliers)


def audited(folder, real, holdout, file, code):
    request = drafted(real, folder)
    for name, rows in {"holdout": holdout, "file": file}.items():
        rows.to_csv(folder / f"{name}.csv", index=False)
    files = "--synthetic", folder / "file.csv", "--holdout", folder / "holdout.csv"
    site = trial_site(folder / "site")
    gatekeeper("audit", request, *files, "--site", site, "--out", folder / "run", code=code)
    return record_in(folder / "run")


@pytest.fixture(scope="module")
def narrow_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("narrow")
    request, site = drafted(ROWS[:PATIENTS], folder, "--target", "y"), trial_site(folder / "site")
    with pytest.MonkeyPatch.context() as patch:
        undecided_on_the_holdout(patch)
        gatekeeper("run", request, "--site", site, "--out", folder / "run", *QUICK)
    return folder / "run"


def test_three_columns_are_released_after_a_control_that_met_every_attack(narrow_run):
    record = record_in(narrow_run)
    assert (record.decision.status, record.control.leak) == ("released", "rarest_copies")
    privacy = [rule.name for rule in RULES if rule.kind == "privacy"]
    assert [f.rule for f in record.control.findings if f.status == "measured"] == privacy
    assert "The copies were exact" in text_of(narrow_run / "audit/report.pdf")


def test_the_recipient_reads_how_few_copies_would_have_been_found(narrow_run):
    (chosen,) = cut(record_in(narrow_run)).candidates
    limit, rehearsal = chosen.detection_limit, chosen.rehearsal
    assert 1 < limit.unusual < limit.exact <= 0.15 * PATIENTS
    assert 0.5 < rehearsal.worst_off_upper > rehearsal.worst_off
    text = text_of(narrow_run / "release/report.pdf")
    assert "How few copied patients" in text and f"{rehearsal.worst_off_upper:.2f}" in text


def test_rehearsals_settle_an_undecided_alarm(narrow_run):
    (chosen,) = cut(record_in(narrow_run)).candidates
    (settled,) = (finding for finding in chosen.findings if finding.rule == "outliers")
    assert "outliers" in chosen.rehearsal.rules and chosen.rehearsal.rehearsals >= 5
    assert settled.upper < 3


def test_a_second_look_settles_it_for_an_outside_file(tmp_path, monkeypatch):
    undecided_on_the_holdout(monkeypatch)
    record = audited(tmp_path, ROWS[:1100], ROWS[1100:1800], ROWS[1800:], code=0)
    rehearsal = record.candidates[0].rehearsal
    assert (rehearsal.rules, rehearsal.own[0].value) == (("outliers",), 6.9)
    assert "took a second look" in text_of(tmp_path / "run/audit/report.pdf")


def test_a_second_look_does_not_excuse_a_leak():
    rows, patients = hard_tables.narrow(3)
    trial = hard_tables.dealt(rows, patients, 0).plant(partial(planting.hidden, share=0.05))
    outcomes = judge([findings.second_look(trial, "top_ranked")], CONTROLLED)
    assert {o.rule: o.verdict for o in outcomes}["top_ranked"] == "fail"


@pytest.mark.parametrize("seed", [8, 9, 13])
def test_a_tenth_of_copies_is_refused_although_many_patients_have_a_twin(seed):
    population = hard_tables.dealt(*hard_tables.narrow(seed), seed)
    leak = partial(planting.hidden, share=0.1)
    assert "copies" in failed_rules(population.plant(leak, outside=False), CONTROLLED)
    assert not copies(released(population.plant(planting.fresh))).lower


def test_as_many_copies_as_the_detection_limit_are_really_found():
    population = hard_tables.dealt(*hard_tables.narrow(14), 0)
    limit = detection_limit(released(population.plant(planting.fresh)))

    def found(count, jitter):
        share, rngs = count / len(population.train), map(np.random.default_rng, range(10))
        files = (planting.hidden(population, rng, share, jitter) for rng in rngs)
        return sum(bool(copies(released(population.trial(rows))).lower) for rows in files)

    assert min(found(limit.exact, 0), found(limit.jittered, 0.05)) >= 8
    assert found(limit.exact // 3, 0) < 8


@pytest.fixture(scope="module")
def survey():
    return hard_tables.dealt(hard_tables.survey(7200, 0), 4000, 0)


@pytest.mark.parametrize("noise", [None, *hard_tables.NOISES])
def test_jittered_copies_are_told_from_relatives_in_a_survey(survey, noise):
    leak = partial(hard_tables.with_noise, noise=noise) if noise else planting.fresh
    assert bool(copies(released(survey.plant(leak))).lower) == bool(noise)
