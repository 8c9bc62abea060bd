"""Which column tells patients apart."""

import pandas as pd

from gatekeeper.core.errors import Problem
from gatekeeper.core.request import Request
from gatekeeper.data.column_names import hints


def undeclared_patient_ids(rows: pd.DataFrame, request: Request) -> list[Problem]:
    """Without its id, one patient's rows fall on both sides of the split and hide a leak."""
    if request.patient_id or request.one_row_per_patient:
        return []
    return [
        Problem(
            cause=f"`{name}` looks like a patient id, and its values repeat.",
            fix="Give it `role: patient_id`. If every row is another patient, "
            "set `one_row_per_patient: true`.",
        )
        for name in rows.columns
        if hints(name, "patient_id")
        and 0.02 * len(rows) < rows[name].nunique() < rows[name].count()
    ]
