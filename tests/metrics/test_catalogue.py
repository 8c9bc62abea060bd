import errno
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest

from gatekeeper.evaluation.metrics import SCREENING
from gatekeeper.evaluation.metrics.catalogue import (
    CATALOGUE,
    Metric,
    baseline,
    measure,
)
from gatekeeper.evaluation.metrics.floors import floor_findings
from gatekeeper.evaluation.metrics.usefulness import describe
from gatekeeper.evaluation.trial import MetricValue, Trial
from tests.metrics.cohorts import patients, shuffled, split

TABLES = {
    "binary": {},
    "multiclass": {"target": "ward"},
    "numeric with gaps": {"target": "lab"},
    "all categorical": {"names": ["sex", "Crohn's", "ward", "fell"]},
    "all numeric, no roles": {"names": ["age", "=Größe.cm"], "target": "age", "roles": False},
}
CANDIDATES = {
    "one class": lambda rows: rows.assign(fell="0"),
    "empty columns": lambda rows: rows.assign(age=np.nan, sex=None, ward=None, fell=None),
    "unseen values": lambda rows: rows.assign(sex="X", ward="Z", lab=1e30, empty=1.0),
    "one patient": lambda rows: rows.iloc[[0] * len(rows)].reset_index(drop=True),
    "two rows": lambda rows: rows.head(2),
}


def check_contract(trial):
    measured = measure(trial)
    assert [m.metric for m in measured] == list(CATALOGUE)
    assert {m.metric: m.reason for m in measured if m.status == "failed"} == {}
    assert floor_findings(trial)[1].status == "measured"
    assert describe(trial).distributions
    assert not list(trial.split.scratch.iterdir())


@pytest.mark.parametrize("table", TABLES)
def test_no_metric_fails_on_a_small_table(tmp_path, table):
    real = split(tmp_path, 80, **TABLES[table])
    check_contract(Trial.from_rows(real, patients(80, 3)[real.schema.names]))


@pytest.mark.parametrize("fault", CANDIDATES)
def test_no_metric_fails_on_a_degenerate_candidate(tmp_path, fault):
    rows = CANDIDATES[fault](patients(80, 3))
    check_contract(Trial.from_rows(split(tmp_path, 80), rows))


def test_the_catalogue_is_the_33_with_the_declared_estimates_and_screening_spans_it():
    families = Counter(
        m.family for m in CATALOGUE.values() if "histories" not in m.function.__module__
    )
    assert families == {"fidelity": 16, "utility": 2, "privacy": 16}
    assert {CATALOGUE[name].family for name in SCREENING} == set(families)


def test_the_medians_order_a_copy_fresh_rows_and_noise(tmp_path):
    real, rows = split(tmp_path), patients(400, 3)
    fresh, noise = (measure(Trial.from_rows(real, r)) for r in (rows, shuffled(rows)))
    copy = baseline(real)

    def median(measured, family):
        return np.median([m.score for m in measured if m.family == family and m.score is not None])

    assert median(fresh, "fidelity") > median(noise, "fidelity") + 0.05
    assert median(fresh, "utility") > median(noise, "utility") + 0.2
    assert median(noise, "privacy") > median(fresh, "privacy") > median(copy, "privacy")
    copied = {m.metric: m.value for m in copy}
    assert copied["dcr_mean"] == copied["new_row_synthesis"] == 0
    assert copied["privacy_gain"] < next(m.value for m in fresh if m.metric == "privacy_gain")


def test_faults_become_failures_but_a_full_disk_does_not(tmp_path, monkeypatch):
    trial = Trial.from_rows(split(tmp_path), patients(80, 3))

    def disk_full(_):
        raise OSError(errno.ENOSPC, "full")

    for fault in (lambda _: MetricValue(np.nan, 0.5), lambda _: float("Jane Doe")):
        monkeypatch.setitem(CATALOGUE, "macro_f1", Metric("utility", fault))
        (result,) = measure(trial, ["macro_f1"])
        assert result.status == "failed" and "Jane" not in result.reason
    monkeypatch.setitem(CATALOGUE, "macro_f1", Metric("utility", disk_full))
    with pytest.raises(OSError):
        measure(trial, ["macro_f1"])


def test_the_catalogue_loads_no_library_that_only_some_metrics_need():
    code = "import sys, gatekeeper.evaluation.metrics.catalogue; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    heavy = {"anonymeter", "art", "autogluon.tabular", "sdmetrics", "torch", "xgboost"}
    assert not heavy & set(loaded)
