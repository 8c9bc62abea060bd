"""The control: a leak planted in this very table, to show that the gate can see one here."""

import numpy as np
import pandas as pd

from gatekeeper.attacks.findings import screen
from gatekeeper.attacks.views import domains
from gatekeeper.core.record import Control
from gatekeeper.core.schema import Schema
from gatekeeper.data.clean import as_numbers, clean, from_numbers
from gatekeeper.measuring.comparison import Comparison, RealData

_SHARES = (0.1, 0.5, 1.0)
_JITTER = 0.05


def run_control(real_data: RealData) -> Control:
    """Screen a file with a tenth of the patients, slightly jittered, among meaningless rows.

    In a table so coarse that most patients have a twin, a few copies leave no trace. The share
    then grows until they do, and the report shows how large it had to be.
    """
    for share in _SHARES:
        findings = screen(Comparison(real_data=real_data, rows=_planted(real_data, share)))
        if any(finding.rule == "copies" and finding.lower for finding in findings):
            break
    return Control(leak="jittered_copies", share=share, findings=findings)


def jittered(
    frame: pd.DataFrame, schema: Schema, size: float, rng: np.random.Generator
) -> pd.DataFrame:
    """Numbers and dates moved by normal noise of `size` standard deviations."""
    moved = frame.copy()
    for column in schema.columns:
        if not column.is_categorical and frame[column.name].notna().any():
            numbers = as_numbers(frame[column.name])
            noise = rng.normal(0, size * np.nanstd(numbers), len(numbers))
            moved[column.name] = from_numbers(numbers + noise, column)
    return moved


def _planted(real_data: RealData, share: float) -> pd.DataFrame:
    """The other rows take each cell from a different training row, so they belong to no one."""
    rng = np.random.default_rng(real_data.seed)
    schema, patients = real_data.schema, np.unique(real_data.train_patients)
    chosen = rng.choice(patients, int(np.ceil(share * len(patients))), replace=False)
    exposed = np.isin(real_data.train_patients, chosen)
    positions = np.arange(len(exposed))
    rows = pd.DataFrame(
        {
            name: real_data.train[name].to_numpy()[
                np.where(exposed, positions, rng.permutation(positions))
            ]
            for name in schema.names
        }
    )
    return clean(jittered(rows, schema, _JITTER, rng), schema, real_data.cached(domains)).rows
