"""A column that a clinician would not believe is named, and an ordinary one is not."""

import numpy as np
import pandas as pd
import pytest

from gatekeeper.cohort.plausibility import implausible
from gatekeeper.cohort.table import load_cohort
from gatekeeper.core.request import ColumnSpec
from gatekeeper.core.schema import Column, Schema
from gatekeeper.drafting.column_outlook import column_warnings
from tests.data.kinds.hospital import drafted, values

RNG = np.random.default_rng(0)
CRP, PULSE = RNG.lognormal(1, 1.5, 1000), RNG.normal(75, 12, 1000).round()
DAYS = pd.bdate_range("2023", periods=1000)
LABELS = RNG.choice(list("abcd"), 1000).astype(object)


@pytest.mark.parametrize(
    ("type", "real", "made", "oddity"),
    [
        ("number", CRP, CRP[CRP < 12], "range"),
        ("number", CRP, np.where(PULSE > 80, np.nan, CRP), "gaps"),
        ("number", CRP, CRP * 4, "shares"),
        ("number", PULSE * 2.5, PULSE * 2.5 + PULSE % 2, "invented"),
        ("integer", [*PULSE, *[999] * 7], [*PULSE, 300, 500, 900], "invented"),
        ("date", DAYS, pd.date_range(DAYS[0], DAYS[-1]), "hours"),
        ("category", LABELS, np.where(LABELS == "a", "Other (rare)", LABELS), "pooled"),
        ("category", LABELS, np.where(LABELS == "a", "b", LABELS), "shares"),
    ],
)
def test_an_implausible_column_is_named_with_the_reason(type, real, made, oddity):
    schema = Schema(columns=[Column(name="x", type=type)], target="x", task="numeric")
    (found,) = implausible(pd.DataFrame({"x": real}), pd.DataFrame({"x": made}), schema, 5)
    assert found.column == "x" and oddity in found.oddities


@pytest.mark.parametrize("patients", [150, 1500])
def test_fresh_patients_are_plausible(tmp_path, patients):
    table = load_cohort(drafted(values(2 * patients)[7:], tmp_path)[0])
    assert implausible(table.rows[:patients], table.rows[patients:], table.schema, 5) == ()


def test_check_names_the_columns_that_lack_their_kind(tmp_path):
    request, _ = drafted(values(1000), tmp_path)
    assert not list(column_warnings(load_cohort(request), request, 5))
    plain = {"troponin": "category", "pulse": "integer", "seen": "datetime"}
    columns = request.columns | {name: ColumnSpec(type=type) for name, type in plain.items()}
    request = request.model_copy(update={"columns": columns, "rules": ()})
    warnings = column_warnings(load_cohort(request), request, 5)
    assert {warning.cause.split("`")[1] for warning in warnings} == set(plain)
