"""Small made-up cohorts for the metric tests."""

import numpy as np
import pandas as pd

from gatekeeper.core.schema import Column, Schema
from gatekeeper.evaluation.trial import Split

COLUMNS = {
    "age": ("integer", "quasi"),
    "sex": ("category", "quasi"),
    "=Größe.cm": ("number", "other"),
    "Crohn's": ("category", "sensitive"),
    "ward": ("category", "sensitive"),
    "seen": ("date", "other"),
    "lab": ("number", "other"),
    "site": ("category", "other"),
    "empty": ("number", "other"),
    "fell": ("boolean", "other"),
}
COMPLETE = ["age", "sex", "=Größe.cm", "Crohn's", "ward", "fell"]


def patients(rows, seed):
    random = np.random.default_rng(seed)
    age, male = random.integers(20, 90, rows).astype(float), random.random(rows) < 0.5
    ill = random.random(rows) < np.where(male, 0.6, 0.2)
    risk = (age - 55) / 10 + ill + random.normal(size=rows)
    frame = pd.DataFrame(
        {
            "age": age,
            "sex": np.where(male, "M", "F"),
            "=Größe.cm": np.round(170 + 12 * male - age / 5 + random.normal(0, 4, rows), 1),
            "Crohn's": np.where(ill, "it's so", "no"),
            "ward": np.array(["A", "B", "C"])[
                np.digitize(risk + random.normal(size=rows), [-1, 1])
            ],
            "seen": pd.Timestamp("2020") + pd.to_timedelta(random.integers(0, 900, rows), "D"),
            "lab": np.where(random.random(rows) < 0.3, np.nan, random.lognormal(size=rows)),
            "site": "here",
            "empty": np.nan,
            "fell": np.where(risk > 0.5, "1", "0"),
        }
    )
    frame.loc[random.random(rows) < 0.1, "seen"] = pd.NaT
    return frame


def shuffled(frame):
    random = np.random.default_rng(9)
    return frame.apply(lambda column: random.permutation(column.to_numpy()))


def split(scratch, rows=400, names=tuple(COLUMNS), target="fell", roles=True, **changes):
    columns = [
        Column(name=name, type=COLUMNS[name][0], role=COLUMNS[name][1] if roles else "other")
        for name in names
    ]
    task = {"fell": "binary", "ward": "multiclass"}.get(target, "numeric")
    fields = {
        "schema": Schema(columns=columns, target=target, task=task),
        "train": patients(rows, 1)[list(names)],
        "holdout": patients(rows // 4, 2)[list(names)],
        "train_patients": np.arange(rows),
        "holdout_patients": rows + np.arange(rows // 4),
        "smallest_cell": 5,
        "seed": 0,
        "scratch": scratch,
    }
    return Split.from_rows(**fields | changes)
