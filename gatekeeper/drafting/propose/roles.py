"""Suggesting each column's role from its name and its values."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from gatekeeper.cohort.identifiers import FREE_TEXT, holds_clinical_codes, why_identifying
from gatekeeper.cohort.roles import (
    days_and_months_of_birth,
    is_birth,
    is_sex,
    patient_id_candidates,
)
from gatekeeper.core.request import Coarsening, ColumnSpec
from gatekeeper.core.schema import ColumnType, Role
from gatekeeper.formats.column_names import hints

_POSTCODE = r"(?:[A-Z]{1,2}-)?\d{4,5}(?:-\d{4}| ?[A-Z]{2})?|[A-Z]{1,2}\d[A-Z\d]? ?\d[A-Z]{2}"
_UNMISTAKABLE_POSTCODE = r"\d{5}-\d{4}|[A-Z]{1,2}\d[A-Z\d]? \d[A-Z]{2}"


@dataclass(frozen=True)
class Suggestion:
    spec: ColumnSpec
    reason: str = ""  # in fixed words: it holds neither a value nor a column's name


def suggest(rows: pd.DataFrame, types: Mapping[str, ColumnType]) -> dict[str, Suggestion]:
    found = {name: _suggest(name, rows[name], types[name]) for name in rows.columns}
    for name in days_and_months_of_birth(rows):
        reason = "part of a birth date, of which only the year is kept"
        found[name] = Suggestion(ColumnSpec(type=types[name], role="drop"), reason)
    for place, name in enumerate(patient_id_candidates(rows)):
        # An id that never repeats joins nothing, so its missing values need not stop a run.
        usable = rows[name].notna().all() or rows[name].dropna().duplicated().any()
        role: Role = "patient_id" if place == 0 and usable else "identifier"
        found[name] = Suggestion(
            ColumnSpec(type=types[name], role=role), "it looks like a patient id"
        )
    return found


def _suggest(name: str, values: pd.Series, kind: ColumnType) -> Suggestion:
    if kind in ("integer", "category", "text") and (postcode := _as_postcode(name, values)):
        return postcode
    if holds := why_identifying(name, values, kind):
        spec = ColumnSpec(type=kind, role="drop" if holds == FREE_TEXT else "identifier")
        return Suggestion(spec, f"it seems to hold {holds}")
    if kind == "text" or (kind == "integer" and _is_coded(name, values)):
        kind = "category"
    if kind in ("date", "datetime") and (hints(name, "birth") or is_birth(name, values)):
        return Suggestion(
            ColumnSpec(type=kind, role="quasi", coarsen=Coarsening(to="year")),
            "it seems to be a birth date, so coarsened to the year; `to: month` keeps more",
        )
    if hints(name, "quasi", "sex", "postcode") or is_sex(name, values) or is_birth(name, values):
        return Suggestion(ColumnSpec(type=kind, role="quasi"))
    if hints(name, "sensitive") or (kind == "category" and holds_clinical_codes(values)):
        return Suggestion(ColumnSpec(type=kind, role="sensitive"))
    return Suggestion(ColumnSpec(type=kind))


def _is_coded(name: str, values: pd.Series) -> bool:
    """Much-repeated numbers under a name like `ward_id`: no value lies between two."""
    return hints(name, "code") and values.nunique() <= min(1000, values.count() / 8)


def _as_postcode(name: str, values: pd.Series) -> Suggestion | None:
    labels = values.dropna().head(2000).astype(str).str.removesuffix(".0")
    shape = _POSTCODE if hints(name, "postcode") else _UNMISTAKABLE_POSTCODE
    if labels.empty or labels.str.fullmatch(shape).mean() < 0.8:
        return None
    return Suggestion(
        ColumnSpec(type="category", role="quasi", coarsen=Coarsening(prefix=2)),
        "a postcode, so coarsened to its area; a longer `prefix` keeps more",
    )
