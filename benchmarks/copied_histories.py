"""A leak in linked tables: a few whole histories among those of fresh patients."""

import numpy as np
import pandas as pd

Tables = dict[str, pd.DataFrame]  # the patients first


def with_copies(
    fresh: Tables,
    real: Tables,
    key: str,
    time: str,
    share: float,
    disguised: bool,
    rng: np.random.Generator,
) -> Tables:
    """The copies get ids of their own. A disguised one is moved in time and jittered."""
    everyone = next(iter(real.values()))[key]
    chosen = rng.choice(everyone, round(share * len(everyone)), replace=False)
    numbered = pd.api.types.is_numeric_dtype(everyone)
    new_ids = {old: 10**7 + n if numbered else f"C{n}" for n, old in enumerate(chosen)}
    shifts = dict(zip(chosen, rng.integers(-30, 0, len(chosen)), strict=True))
    leaking = {}
    for name, rows in real.items():
        copies = rows[rows[key].isin(chosen)].copy()
        if disguised and time in copies:
            copies[time] += copies[key].map(shifts)
        if disguised and "value" in copies:
            spread = copies["test"].map(rows.groupby("test")["value"].std())
            copies["value"] = (copies["value"] + rng.normal(0, 0.05 * spread)).round(1)
        leaking[name] = pd.concat([fresh[name], copies.assign(**{key: copies[key].map(new_ids)})])
    return leaking
