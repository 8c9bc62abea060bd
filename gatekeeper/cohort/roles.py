"""What every run checks of the roles: columns that tell patients apart, under any name."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from gatekeeper.cohort.identifiers import (
    SERIALS,
    are_long_serials,
    holds_clinical_codes,
    whole_numbers,
    why_identifying,
)
from gatekeeper.core.errors import Problem
from gatekeeper.core.request import Request
from gatekeeper.core.schema import ColumnType, Schema
from gatekeeper.formats.column_names import hints
from gatekeeper.formats.frames import part_of

_SEXES = {"m", "f", "w", "d", "male", "female", "männlich", "weiblich", "divers", "unknown"}
_FREQUENT = 20  # rows


def days_and_months_of_birth(rows: pd.DataFrame) -> list[str]:
    """Return the columns that hold the day or the month of a birth date in parts.

    Either its own name speaks of birth, or it stands by the year. There it is called a day or a
    month, unless the year was only known by its values too, and then both have to be there.
    """
    names = list(rows)
    found = [n for n in names if hints(n, "birth") and _runs_through_calendar(n, rows[n])]
    for place, year in enumerate(names):
        if rows[year].dtype == float and is_birth(year, rows[year]):
            near = names[max(place - 2, 0) : place + 3]
            parts = [name for name in near if _runs_through_calendar(name, rows[name])]
            named = [
                n for n in parts if hints(n, "day", "month") and re.fullmatch(r"[^\W_]{1,8}", n)
            ]
            found += parts if len(parts) > 1 and not hints(year, "birth") else named
    return list(dict.fromkeys(found))


def is_birth(name: str, values: pd.Series) -> bool:
    """Whether dates or years are of birth: by their name, or as early and spread as adults' are."""
    years = (values.dt.year if values.dtype.kind == "M" else values).dropna()
    if years.empty or years.dtype == object:
        return False
    early, middle, late = years.quantile([0.1, 0.5, 0.9])
    if hints(name, "birth"):
        return bool(1850 < middle < 2100)
    return bool(1880 < early < 1965 and middle < 1985 and early + 20 < late < 2030)


def _runs_through_calendar(name: str, values: pd.Series) -> bool:
    """Whether the values are spread like days or months, which a number of births is not."""
    present, named = values.dropna().head(5000), hints(name, "day", "month")
    if present.dtype.kind == "M" or present.nunique() < 5:
        return False
    numbers = pd.to_numeric(present, errors="coerce")
    if numbers.isna().mean() > 0.5:  # a month's name, or a day with its month
        dated = present.astype(str).str.fullmatch(r"-{0,2}\d\d?[-./]\d\d?\.?").mean() > 0.9
        return bool(dated or (named and 8 <= present.nunique() <= 14))
    return any(
        numbers.isin(range(1, last + 1)).mean() >= 0.75
        and 0.25 < numbers.median() / last < 0.8
        and numbers[numbers <= last].max() > 0.8 * last
        and (named or numbers.value_counts(normalize=True).max() < 2 / last + 0.05)
        for last in (12, 31, *[366] * named)
    )


def undeclared_patient_ids(rows: pd.DataFrame, request: Request) -> list[Problem]:
    """Without its id, one patient's rows fall on both sides of the split and hide a leak."""
    if request.one_row_per_patient:
        return []
    declared = request.patient_id
    patients = rows[declared].nunique() if declared in rows else len(rows)
    return [
        Problem(
            cause=f"`{name}` looks like a patient id, and its values repeat.",
            fix="Give it `role: patient_id`. If it is none and every row is another patient, "
            "set `one_row_per_patient: true`.",
        )
        for name in patient_id_candidates(rows)[:1]
        if rows[name].nunique() + rows[name].isna().sum() < patients
        and (declared is None or not hints(declared, "patient_id"))
    ]


def role_warnings(rows: pd.DataFrame, patients: np.ndarray, schema: Schema) -> Iterator[Problem]:
    """What a person should know about the roles of the released columns."""
    yield from id_warnings(rows, patients)
    for name in days_and_months_of_birth(rows):
        yield Problem(
            cause=f"`{name}` seems to be part of a birth date, which helps to single patients out.",
            fix="Give it the role `drop`, unless the recipient needs more than the year.",
        )
    if not schema.with_role("quasi"):
        yield Problem(
            cause="No column is a quasi-identifier, so the attacks cannot start from what an "
            "outsider would know of a patient.",
            fix="Give columns such as age, sex and area the role `quasi`.",
        )


def id_warnings(rows: pd.DataFrame, patients: np.ndarray) -> Iterator[Problem]:
    for name in undeclared_ids(rows, patients):
        yield Problem(
            cause=f"`{name}` looks like an id. No file that repeats one of its values is released.",
            fix="Give it the role `patient_id` or `identifier`. If it is none, `coarsen` it.",
        )


def undeclared_ids(rows: pd.DataFrame, patients: np.ndarray) -> list[str]:
    """Columns whose values each stand for one person, by their content alone.

    Such a value may fill many rows that count as different `patients`.
    """
    traits = traits_of(rows)

    def is_id(name: str) -> bool:
        if rows[name].dtype.kind == "f" and are_long_serials(whole_numbers(rows[name])):
            return True
        once = np.flatnonzero(~pd.DataFrame({0: owners, 1: rows[name].to_numpy()}).duplicated())
        return _keeps_traits(part_of(rows, rows.columns, once), name, traits)

    owners = pd.factorize(patients)[0]
    return [name for name in rows if _is_varied(rows[name]) and is_id(name)]


def patient_id_candidates(rows: pd.DataFrame) -> list[str]:
    """The likeliest first: named as one, then the one that joins the most rows."""
    distinct = {name: rows[name].nunique() for name in rows if _is_filled(rows[name])}
    many = [name for name in distinct if _is_varied(rows[name])]
    named = [name for name, n in distinct.items() if n > 10 and hints(name, "patient_id")]
    named = named or [name for name in many if hints(name, "perhaps_patient_id")]
    if not any(hints(name, "patient_id") for name in named):
        repeating = [name for name in named if distinct[name] < rows[name].count()]
        # Beside a repeating `id`, another column counts only if it joins clearly more rows.
        most = 0.9 * min(map(distinct.__getitem__, repeating), default=np.inf)
        traits = traits_of(rows)
        others = [name for name in many if name not in named and distinct[name] < most]
        joining = [name for name in others if _keeps_traits(rows, name, traits)]
        # A precise height joins a patient's rows too, so decimals count only for want of an id.
        plain = [n for n in joining if rows[n].dtype.kind != "f" or len(whole_numbers(rows[n]))]
        named = repeating + plain or [n for n in joining if not hints(n, "quasi")][:1] or named
    return sorted(named, key=distinct.__getitem__)


def _is_filled(values: pd.Series) -> bool:
    return values.count() > len(values) / 2 and values.dtype.kind != "M"


def _is_varied(values: pd.Series) -> bool:
    return _is_filled(values) and values.nunique() > max(10, len(values) / 50)


def traits_of(rows: pd.DataFrame) -> list[str]:
    """Sex and birth date."""
    born = [name for name in rows if rows[name].dtype.kind == "M" and hints(name, "birth")]
    return [name for name in rows if name in born or is_sex(name, rows[name])]


def _keeps_traits(rows: pd.DataFrame, name: str, traits: list[str]) -> bool:
    """Whether rows that share a value share sex and birth date too, far beyond chance."""
    values = rows[name]
    if name in traits or holds_clinical_codes(values):
        return False
    if values.dtype == object and values.dropna().head(200).str.contains(r"\d").mean() < 0.5:
        return False
    repeated = np.flatnonzero(values.notna() & values.duplicated(keep=False))
    known = rows.iloc[repeated[:5000]].dropna(subset=traits)
    if _is_one_frequent_patient(known, name, values, traits):
        return True
    # A row that was exported twice agrees with itself on everything, and shows nothing.
    known = known.drop_duplicates()
    if not traits:
        return _keeps_any_two(known, name) and values.nunique() > len(values) / 10
    person = known.groupby(traits).ngroup()
    earlier = person.groupby(known[name]).shift()
    pairs = int(earlier.count())
    by_chance = float((person.value_counts(normalize=True) ** 2).sum())
    return by_chance**pairs < 1e-6 and (person == earlier).sum() >= 0.99 * pairs


def _is_one_frequent_patient(
    repeated: pd.DataFrame, name: str, values: pd.Series, traits: list[str]
) -> bool:
    """Record numbers of which one fills many rows, though too few repeat to show a pattern."""
    counts = repeated[name].value_counts()
    if counts.empty or counts.iloc[0] < _FREQUENT or len(counts) > values.nunique() / 2:
        return False
    own = repeated.loc[repeated[name] == counts.index[0], traits]
    kind: ColumnType = "category" if values.dtype == object else "number"
    return bool((own.nunique() <= 1).all()) and why_identifying(name, values, kind) == SERIALS


def _keeps_any_two(known: pd.DataFrame, name: str) -> bool:
    """For coded names: two columns stay the same within a whole number or label, and only within.

    A column that is worked out from it, such as an age band, stays the same from one to the next.
    """
    if known.empty or (known[name].dtype.kind == "f" and not len(whole_numbers(known[name]))):
        return False
    codes = known.sort_values(name).apply(lambda cells: pd.factorize(cells)[0])
    same = codes.diff().iloc[1:] == 0
    within, between = same[same[name]].drop(columns=name), same[~same[name]].drop(columns=name)
    kept = (within.mean() >= 0.99) & (between.mean() < 0.7) & (between.mean() > 0.01)
    return len(within) >= 50 and kept.sum() >= 2


def is_sex(name: str, values: pd.Series) -> bool:
    labels = values.head(1000).dropna().unique()
    if not 2 <= len(labels) <= 5:
        return False
    return hints(name, "sex") or {str(label).casefold() for label in labels} <= _SEXES
