"""A simulated practice as an OMOP CDM 5.4. Nobody in it is real.

Its clinical concepts are made up too, and have ids from the range that OMOP keeps for local ones.
"""

from pathlib import Path

import numpy as np
import pandas as pd

from gatekeeper.cohort.omop.fields import fields_of

_LOCAL = 2_000_000_000
_EHR, _INPATIENT, _OUTPATIENT, _MALE, _FEMALE = 32817, 9201, 9202, 8507, 8532
_FIRST_DAY, _DAYS = np.datetime64("2015-01-01"), 3000
# Each chronic condition with the share of persons who have it, and the drug that they take.
_CHRONIC = {
    "Hypertension": (0.35, "Ramipril"),
    "Type 2 diabetes": (0.2, "Metformin"),
    "Asthma": (0.12, "Salbutamol"),
}
_RARE = [f"Hereditary neuropathy, type {number}" for number in range(1, 41)]
# Each test with its unit, its usual value, its spread, and the condition that raises it.
_TESTS = {
    "Systolic blood pressure": ("mmHg", 122, 9, "Hypertension"),
    "Haemoglobin A1c": ("percent", 5.4, 0.5, "Type 2 diabetes"),
}
# Each concept with its domain, its class and its parent.
_CONCEPTS = {
    **dict.fromkeys([*_CHRONIC, "Bronchitis", "Neuropathy"], ("Condition", "Disorder", None)),
    **dict.fromkeys(_RARE, ("Condition", "Disorder", "Neuropathy")),
    **{drug: ("Drug", "Ingredient", None) for _, drug in _CHRONIC.values()},
    **{f"{drug}, 1 pack": ("Drug", "Clinical Drug", drug) for _, drug in _CHRONIC.values()},
    **dict.fromkeys(_TESTS, ("Measurement", "Lab Test", None)),
    **{unit: ("Unit", "Unit", None) for unit, *_ in _TESTS.values()},
}
CONCEPT_IDS = {name: _LOCAL + number for number, name in enumerate(_CONCEPTS, 1)}


def simulate_cdm(persons: int, seed: int, visits_each: float = 4) -> dict[str, pd.DataFrame]:
    """Return the tables by name, with the fields that have values."""
    rng = np.random.default_rng(seed)
    ids, born = np.arange(1, persons + 1), rng.integers(1930, 2010, persons)
    age = (2020 - born) / 50
    has = {name: rng.random(persons) < share * age for name, (share, _) in _CHRONIC.items()}
    first = rng.integers(0, _DAYS // 2, persons)
    last = rng.integers(first + 365, _DAYS)
    died = rng.random(persons) < 0.08 * age**2

    of = np.arange(persons).repeat(1 + rng.poisson(visits_each - 1, persons))
    seen = pd.DataFrame({"of": of, "day": rng.integers(first[of], last[of] - 7) // 7 * 7 + 7})
    of, day = seen.drop_duplicates().sort_values(["of", "day"]).to_numpy().T
    admitted = rng.random(len(of)) < 0.1
    is_first = np.diff(of, prepend=-1) > 0

    def events(chosen: np.ndarray, **fields: object) -> pd.DataFrame:
        visit = np.where(rng.random(len(of)) < 0.95, np.arange(1, len(of) + 1), 0)
        common = {"person_id": ids[of], "visit_occurrence_id": visit, "date": _FIRST_DAY + day}
        return pd.DataFrame(common | fields)[chosen]

    def lasting(days: np.ndarray | int) -> np.ndarray:
        return _FIRST_DAY + np.minimum(day + days, last[of])

    def table(parts: list[pd.DataFrame], date: str, type: str) -> pd.DataFrame:
        return pd.concat(parts).rename(columns={"date": date}).assign(**{type: _EHR})

    rare = rng.choice([CONCEPT_IDS[name] for name in _RARE], len(of))
    conditions = [
        *(events(has[n][of] & is_first, condition_concept_id=CONCEPT_IDS[n]) for n in _CHRONIC),
        events(rng.random(len(of)) < 0.08, condition_concept_id=CONCEPT_IDS["Bronchitis"]),
        events(is_first & (rng.random(len(of)) < 40 / persons), condition_concept_id=rare),
    ]
    drugs = [
        events(
            has[name][of] & (rng.random(len(of)) < 0.8),
            drug_concept_id=CONCEPT_IDS[f"{drug}, 1 pack"],
            drug_exposure_end_date=lasting(rng.choice([30, 90], len(of))),
            drug_source_value=f"{drug} from the practice's list",
        )
        for name, (_, drug) in _CHRONIC.items()
    ]
    tests = [
        events(
            rng.random(len(of)) < 0.7,
            measurement_concept_id=CONCEPT_IDS[name],
            value_as_number=rng.normal(usual + 3 * spread * has[cause][of], spread).round(1),
            unit_concept_id=CONCEPT_IDS[unit],
        )
        for name, (unit, usual, spread, cause) in _TESTS.items()
    ]
    tables = {
        "person": {
            "person_id": ids,
            "gender_concept_id": rng.choice([_MALE, _FEMALE], persons),
            "year_of_birth": born,
            "month_of_birth": rng.integers(1, 13, persons),
            "day_of_birth": rng.integers(1, 29, persons),
            "race_concept_id": 0,
            "ethnicity_concept_id": 0,
            "person_source_value": [f"MRN{seed}-{number:06}" for number in ids],
        },
        "death": {"person_id": ids[died], "death_date": _FIRST_DAY + last[died]},
        "observation_period": {
            "person_id": ids,
            "observation_period_start_date": _FIRST_DAY + first,
            "observation_period_end_date": _FIRST_DAY + last,
            "period_type_concept_id": _EHR,
        },
        "visit_occurrence": {
            "person_id": ids[of],
            "visit_concept_id": np.where(admitted, _INPATIENT, _OUTPATIENT),
            "visit_start_date": _FIRST_DAY + day,
            "visit_end_date": lasting(admitted * rng.integers(1, 7, len(of))),
            "visit_type_concept_id": _EHR,
        },
        "condition_occurrence": table(
            conditions, "condition_start_date", "condition_type_concept_id"
        ),
        "drug_exposure": table(drugs, "drug_exposure_start_date", "drug_type_concept_id"),
        "measurement": table(tests, "measurement_date", "measurement_type_concept_id"),
    }
    return {name: _as_table(name, pd.DataFrame(rows)) for name, rows in tables.items()} | _words()


def _as_table(name: str, rows: pd.DataFrame) -> pd.DataFrame:
    keyed = rows.assign(**{f"{name}_id": np.arange(1, len(rows) + 1)})
    return keyed.reindex(columns=list(fields_of(name, "5.4"))).reset_index(drop=True)


def _words() -> dict[str, pd.DataFrame]:
    concepts = [
        (0, "No matching concept", "Metadata", "Undefined"),
        (_EHR, "EHR", "Type Concept", "Type Concept"),
        (_INPATIENT, "Inpatient Visit", "Visit", "Visit"),
        (_OUTPATIENT, "Outpatient Visit", "Visit", "Visit"),
        (_MALE, "MALE", "Gender", "Gender"),
        (_FEMALE, "FEMALE", "Gender", "Gender"),
        *((CONCEPT_IDS[name], name, *facts[:2]) for name, facts in _CONCEPTS.items()),
    ]
    ancestors = [
        (CONCEPT_IDS[above], CONCEPT_IDS[name], levels, levels)
        for name, (*_, parent) in _CONCEPTS.items()
        for levels, above in enumerate((name, parent))
        if above
    ]
    names = ["concept_id", "concept_name", "domain_id", "concept_class_id"]
    levels = [f"{end}_levels_of_separation" for end in ("min", "max")]
    return {
        "concept": pd.DataFrame(concepts, columns=names).assign(standard_concept="S"),
        "concept_ancestor": pd.DataFrame(
            ancestors, columns=["ancestor_concept_id", "descendant_concept_id", *levels]
        ),
    }


def write_cdm(folder: Path, persons: int, seed: int, visits_each: float = 4) -> Path:
    """Write each table as a CSV, and return the folder."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, rows in simulate_cdm(persons, seed, visits_each).items():
        rows.to_csv(folder / f"{name}.csv", index=False)
    return folder
