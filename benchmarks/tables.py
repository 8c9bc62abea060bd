"""The public tables that the benchmarks use, each with the request that `init` drafts for it."""

import os
from pathlib import Path

from gatekeeper.cohort.table import Table, load_cohort
from gatekeeper.core.request import Source
from gatekeeper.drafting import Choices, Draft, compose, render

FILES = {
    "adult": "adult.csv.gz",
    "aids": "aids.csv",
    "diabetes_brfss": "diabetes_brfss.csv.gz",
    "heart_failure": "heart_failure.csv",
    "gbsg": "../rotterdam/gbsg.csv",
    "nafld1": "../nafld/nafld1.csv.gz",
    "support2": "support2.csv.gz",
    "diabetes_130": "diabetic_data.csv.gz",
    "mimic3_demo_admissions": "admissions.csv",
    "mach": "mach_items.csv.gz",
}
CHOICES = {
    "adult": Choices(
        target="Salary",
        quasi=("age", "sex", "race", "marital-status", "education", "native-country"),
        sensitive=("Salary", "occupation", "capital-gain"),
    ),
    "aids": Choices(
        target="infected",
        quasi=("age", "gender", "race", "wtkg"),
        sensitive=("infected", "homo", "drugs", "hemo"),
    ),
    "diabetes_brfss": Choices(
        target="Diabetes_binary",
        quasi=("Age", "Sex", "Education", "Income", "BMI"),
        sensitive=(
            "Diabetes_binary",
            "Stroke",
            "HeartDiseaseorAttack",
            "MentHlth",
            "HvyAlcoholConsump",
        ),
    ),
    "heart_failure": Choices(
        target="DEATH_EVENT",
        quasi=("age", "sex", "smoking"),
        sensitive=("DEATH_EVENT", "diabetes", "ejection_fraction"),
    ),
    "gbsg": Choices(
        target="status", patient_id="pid", quasi=("age", "meno"), sensitive=("status", "grade")
    ),
    "nafld1": Choices(target="status", patient_id="id", quasi=("age", "male"), drop=("case.id",)),
    "support2": Choices(
        target="hospdead",
        quasi=("age", "sex", "race", "edu", "income"),
        sensitive=("dzgroup", "ca", "dementia", "dnr"),
        drop=("death", "d.time", "slos", "sfdm2", "surv2m", "surv6m"),  # they leak the target
    ),
    "diabetes_130": Choices(
        target="readmitted",
        patient_id="patient_nbr",
        quasi=("age", "gender", "race", "payer_code", "time_in_hospital"),
        sensitive=("diag_1", "diag_2", "diag_3", "A1Cresult", "readmitted"),
    ),
    "mimic3_demo_admissions": Choices(
        target="hospital_expire_flag",
        patient_id="subject_id",
        quasi=("ethnicity", "marital_status", "language", "insurance", "admittime"),
        sensitive=("diagnosis", "religion", "hospital_expire_flag"),
    ),
    "mach": Choices(target="Q4A", sensitive=tuple(f"Q{item}A" for item in range(1, 21))),
}


def write_request(name: str, data_dir: Path | str, folder: Path | str) -> Path:
    path = Path(folder) / f"{name}.yaml"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(render(draft(name, data_dir), path.parent), encoding="utf-8")
    return path


def load(name: str, data_dir: Path | str) -> Table:
    return load_cohort(draft(name, data_dir).request)


def draft(name: str, data_dir: Path | str) -> Draft:
    return compose(
        Source(path=os.path.normpath(Path(data_dir) / name / FILES[name])), CHOICES[name]
    )
