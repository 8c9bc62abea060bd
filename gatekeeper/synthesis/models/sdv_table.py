"""Passes encoded rows to SDV and back. SDV sees neutral names and no patient's own value."""

from typing import Any

import numpy as np
import pandas as pd
from sdv.metadata import Metadata

TABLE = "table"
_BATCH = 20_000


def as_table(numbers: np.ndarray, codes: np.ndarray) -> tuple[pd.DataFrame, Metadata]:
    """The types are spelt out: left to guess, SDV can take a column of costs for a key."""
    floats = {f"n{index}": values.astype(float) for index, values in enumerate(numbers.T)}
    coded = {f"c{index}": values for index, values in enumerate(codes.T)}
    columns = {name: {"sdtype": "numerical"} for name in floats}
    columns |= {name: {"sdtype": "categorical"} for name in coded}
    metadata = Metadata.load_from_dict({"tables": {TABLE: {"columns": columns}}})
    return pd.DataFrame(floats | coded), metadata


def sample(
    model: Any, table: pd.DataFrame, rows: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Numbers and codes from a fitted synthesizer, in batches that bound the memory."""
    # SDV has no public way to seed sampling, and otherwise uses one fixed seed.
    model._set_random_state(int(rng.integers(2**31)))
    batches = [model.sample(min(_BATCH, rows - done))[TABLE] for done in range(0, rows, _BATCH)]
    drawn = pd.concat(batches)[table.columns]
    return drawn.filter(like="n").to_numpy(float), drawn.filter(like="c").to_numpy(int)
