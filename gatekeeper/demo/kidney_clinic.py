"""A simulated kidney clinic with laboratory results and diagnoses. Nobody in it is real."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

from gatekeeper.demo.falls import DEMO_TERMS

_TESTS = {"egfr": (60, -14, 0), "potassium": (4.4, 0.3, 1)}  # usual value, slope, decimals


def simulate_histories(patients: int, seed: int) -> dict[str, pd.DataFrame]:
    """The tables `patients`, `labs` and `diagnoses`. A diagnosis follows a poor result."""
    rng = np.random.default_rng(seed)
    age = rng.integers(35, 90, patients)
    frailty = (age - 62) / 25 + rng.normal(0, 0.8, patients)
    death, end = rng.exponential(4000 / np.exp(frailty)), rng.uniform(400, 1800, patients)
    days = np.ceil(np.minimum(death, end))
    ids = np.array([f"K{seed}-{number:06}" for number in range(patients)])

    visits = rng.poisson(days / 250) * (rng.random(patients) > 0.1)
    seen = pd.DataFrame({"of": np.arange(patients).repeat(visits)})
    seen["day"] = np.floor(rng.random(len(seen)) * days[seen["of"]])
    seen = seen.drop_duplicates().sort_values(["of", "day"], ignore_index=True)
    drift = pd.Series(rng.normal(0.05, 0.25, len(seen))).groupby(seen["of"]).cumsum()
    illness = frailty[seen["of"]] + drift
    seen = seen.assign(patient_id=ids[seen.pop("of")])[["patient_id", "day"]]
    labs = [
        seen.assign(
            test=test,
            value=(usual + slope * (illness + rng.normal(0, 0.3, len(seen)))).round(places),
        )[rng.random(len(seen)) < 0.9]
        for test, (usual, slope, places) in _TESTS.items()
    ]
    poor = seen[(illness > 1) & (rng.random(len(seen)) < 0.5)]
    return {
        "patients": pd.DataFrame(
            {
                "patient_id": ids,
                "age": age,
                "sex": rng.choice(["F", "M"], patients),
                "follow_up": days,
                "died": (death < end).astype(int),
            }
        ),
        "labs": pd.concat(labs).sort_index(kind="stable").reset_index(drop=True),
        "diagnoses": poor.assign(code=rng.choice(["N18.3", "N18.4", "I10"], len(poor))),
    }


def write_linked_demo(folder: Path, patients: int, seed: int) -> Path:
    """Write each table as a CSV with a request beside them, and return the request's path."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, rows in simulate_histories(patients, seed).items():
        rows.to_csv(folder / f"{name}.csv", index=False, float_format="%.10g")
    whole, label = {"type": "integer"}, {"type": "category"}
    key = {"patient_id": {"type": "text", "role": "patient_id"}}
    children = {"labs": {"test": label, "value": {"type": "number"}}, "diagnoses": {"code": label}}
    request = {
        "version": 1,
        "data": {"path": "patients.csv"},
        "purpose": "Demonstration: the course of kidney disease in a simulated cohort",
        **DEMO_TERMS,
        "target": "died",
        "columns": {
            **key,
            "age": whole | {"role": "quasi"},
            "sex": label | {"role": "quasi"},
            "follow_up": whole,
            "died": {"type": "boolean", "role": "sensitive"},
        },
        "tables": {
            name: {
                "data": {"path": f"{name}.csv"},
                "link": {"column": "patient_id"},
                "time": "day",
                "until": ["follow_up"],
                "columns": {**key, "day": whole, **columns},
            }
            for name, columns in children.items()
        },
    }
    # Through JSON, so that YAML writes what is repeated in full.
    plain = json.loads(json.dumps(request))
    (folder / "request.yaml").write_text(yaml.safe_dump(plain, sort_keys=False), encoding="utf-8")
    return folder / "request.yaml"
