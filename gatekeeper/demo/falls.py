"""A simulated inpatient fall-risk cohort, for the demo and for tests. Nobody in it is real.

The effects are invented. They are only meant to look like a ward's table and to be learnable.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import yaml

from gatekeeper.core.schema import Column, Schema

PATIENT_ID = "patient_id"
DEMO_TERMS = {
    "simulated": True,
    "recipient": "Nobody: this is a demonstration",
    "legal_basis": "Not needed: the patients are simulated",
    "ethics_reference": "Not needed: the patients are simulated",
}
SCHEMA = Schema(
    columns=(
        Column(name="age", type="integer", role="quasi"),
        Column(name="sex", type="category", role="quasi"),
        Column(name="ward", type="category", role="quasi"),
        Column(name="admission_date", type="date", role="quasi"),
        Column(name="discharge_date", type="date"),
        Column(name="length_of_stay", type="integer"),
        Column(name="diagnosis", type="category", role="sensitive"),
        Column(name="haemoglobin", type="number"),
        Column(name="creatinine", type="number"),
        Column(name="psa", type="number"),
        Column(name="cognition_score", type="integer", role="sensitive"),
        Column(name="opioid_mg", type="integer"),
        Column(name="previous_falls", type="integer"),
        Column(name="mobility", type="category"),
        Column(name="sedatives", type="boolean", role="sensitive"),
        Column(name="fall", type="boolean"),
    ),
    target="fall",
    task="binary",
)

# Each ward's ICD-10 codes, from the common to the rare.
_DIAGNOSES = {
    "Surgery": "K80.2 K35.8 K40.9 C18.7 K56.6 K57.3 C20 K43.9 C25.0 E04.2 K61.0 C16.9",
    "Cardiology": "I50.9 I48.0 I21.4 I20.0 I10 I35.0 I44.2 I26.9 I47.1 I42.0 I33.0 I30.9",
    "Orthopaedics": "S72.0 M16.1 M17.1 S52.5 S42.2 M48.0 S32.0 S82.8 M51.1 T84.0 M86.9 M87.0",
    "Neurology": "I63.9 G45.9 G40.9 G20 I61.9 G35 H81.1 G62.9 G70.0 G61.0 G12.2 G10",
    "Geriatrics": "J18.9 N39.0 E86 F05.1 R55 F03 E11.9 N17.9 J44.1 D50.9 L89.2 A46",
}
_MOBILITY = ["independent", "walking aid", "assisted", "bedridden"]
_RULES: list[dict[str, object]] = [
    {
        "kind": "derived",
        "column": "discharge_date",
        "formula": "a + b",
        "inputs": {"a": "admission_date", "b": "length_of_stay"},
    },
    {"kind": "order", "first": "admission_date", "second": "discharge_date"},
    {"kind": "absent", "column": "psa", "given": "sex", "values": ["F"]},
    {"kind": "range", "column": "cognition_score", "low": 0, "high": 30},
]


def simulate(patients: int, seed: int, readmissions: float = 0) -> pd.DataFrame:
    """One row a stay. Each patient has, on average, `readmissions` stays beyond the first."""
    rng = np.random.default_rng(seed)
    who = np.repeat(np.arange(patients), 1 + rng.poisson(readmissions, patients))
    n = len(who)

    def noise(scale: float) -> np.ndarray:
        return rng.normal(0, scale, n)

    def happens(log_odds: np.ndarray) -> np.ndarray:
        return rng.logistic(size=n) < log_odds

    age = np.rint(18 + 84 * rng.beta(4.5, 2.6, patients))[who]
    male = (rng.random(patients) < 0.48)[who]
    frailty = (age - 71) / 20 + rng.normal(0, 0.7, patients)[who]
    ward = np.digitize(frailty + noise(1.2), [-1.2, -0.3, 0.4, 1.0])
    rank_weights = 1 / np.arange(1, 13) ** 1.9
    rank = rng.choice(12, n, p=rank_weights / rank_weights.sum())
    codes = np.array([codes.split() for codes in _DIAGNOSES.values()], dtype=object)
    mobility = np.digitize(frailty + 0.5 * (ward == 2) + noise(0.7), [0, 1, 2])
    cognition = np.clip(np.rint(26 - 3 * frailty + noise(2.5)), 0, 30)
    sedatives = happens(-1.2 + 0.5 * frailty)
    on_opioids = happens(-2 + 2 * np.isin(ward, (0, 2)))
    opioids = np.where(on_opioids, np.rint(rng.lognormal(3.2, 0.55, n)), 0)
    previous_falls = rng.poisson(np.exp(-0.9 + 0.6 * frailty))
    haemoglobin = np.round(12.6 + 1.1 * male - 0.6 * frailty + noise(1.4), 1)
    creatinine = np.round(np.exp(-0.1 + 0.2 * male + 0.12 * frailty + noise(0.28)), 2)
    psa = np.round(np.exp(0.3 + (age - 70) / 35 + noise(0.8)), 2)
    fall = happens(
        -3.5
        + 0.3 * frailty
        + np.array([0, 1.0, 1.8, 0.9])[mobility]
        + 0.7 * np.minimum(previous_falls, 3)
        + 1.3 * sedatives
        + 0.015 * opioids
        + 0.07 * (26 - cognition)
        + 0.1 * (13 - haemoglobin)
    )
    stay = np.ceil(rng.lognormal(1.55 + 0.2 * frailty + 0.15 * fall, 0.55))
    admitted = pd.Timestamp("2022-01-01") + pd.to_timedelta(rng.integers(0, 1096, n), unit="D")
    ids = np.array([f"P{seed}-{number:06d}" for number in range(patients)], dtype=object)

    def labels(names: list[str], picks: np.ndarray) -> np.ndarray:
        return np.array(names, dtype=object)[picks.astype(int)]

    return pd.DataFrame(
        {
            PATIENT_ID: ids[who],
            "age": age,
            "sex": labels(["F", "M"], male),
            "ward": labels(list(_DIAGNOSES), ward),
            "admission_date": admitted,
            "discharge_date": admitted + pd.to_timedelta(stay, unit="D"),
            "length_of_stay": stay,
            "diagnosis": codes[ward, rank],
            # The gaps carry information: a test is ordered when someone sees a reason for it.
            "haemoglobin": np.where(happens(2.5 + frailty), haemoglobin, np.nan),
            "creatinine": creatinine,
            "psa": np.where(male & happens((age - 68) / 12), psa, np.nan),
            "cognition_score": np.where(happens(0.4 + 1.5 * frailty), cognition, np.nan),
            "opioid_mg": opioids,
            "previous_falls": previous_falls.astype(float),
            "mobility": labels(_MOBILITY, mobility),
            "sedatives": labels(["no", "yes"], sedatives),
            "fall": labels(["0", "1"], fall),
        }
    )


def write_demo(folder: Path, patients: int, seed: int, readmissions: float = 0) -> Path:
    """Write the cohort as a CSV with a request beside it, and return the request's path."""
    folder.mkdir(parents=True, exist_ok=True)
    data, path = folder / "simulated_falls.csv", folder / "request.yaml"
    simulate(patients, seed, readmissions).to_csv(data, index=False, float_format="%.10g")
    request = {
        "version": 1,
        "data": {"path": data.name},
        "purpose": "Demonstration: predicting inpatient falls in a simulated cohort",
        **DEMO_TERMS,
        "target": SCHEMA.target,
        "columns": {PATIENT_ID: {"type": "text", "role": "patient_id"}}
        | {column.name: {"type": column.type, "role": column.role} for column in SCHEMA.columns},
        "rules": [rule | {"public": True} for rule in _RULES],
    }
    path.write_text(yaml.safe_dump(request, sort_keys=False), encoding="utf-8")
    return path
