"""Numbers that nearly follow from others, such as discharge = admission + length of stay.

No model learns such a sum to the day, so the models are given only what the sum leaves over.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

_SEARCHED_ROWS = 2_000
_MOST_TERMS = 4
_TRUSTED = 0.9  # the share of rows that must fit: top-coding and typing errors break the rest
_UNITS = (1, 60, 3_600, 86_400)  # seconds in what a duration may be counted in


@dataclass(frozen=True)
class Term:
    column: str
    weight: float
    typical: float  # stands in for a missing value


def predict(terms: tuple[Term, ...], numbers: Mapping[str, np.ndarray]) -> np.ndarray:
    parts = [t.weight * np.nan_to_num(numbers[t.column], nan=t.typical) for t in terms]
    return np.sum(parts, axis=0)


def find_relation(
    values: np.ndarray, earlier: Mapping[str, np.ndarray], *, temporal: bool
) -> tuple[Term, ...]:
    """A short weighted sum of earlier columns that nearly gives `values`, or no terms."""
    rows = np.flatnonzero(~np.isnan(values))
    rows = rows[:: len(rows) // _SEARCHED_ROWS + 1]
    names = [
        name
        for name, other in earlier.items()
        if np.isnan(other[rows]).mean() <= 0.02 and np.nanmin(other[rows]) < np.nanmax(other[rows])
    ][-(len(rows) // 5 + 1) :]
    if not names or len(np.unique(values[rows])) < 20:
        return ()
    table = np.column_stack([*(earlier[name][rows] for name in names), values[rows]])
    typical = np.nanmean(table, axis=0)
    table = np.nan_to_num(table - typical)
    sizes = np.abs(table).max(axis=0)
    x, y = table[:, :-1] / sizes[:-1], table[:, -1] / sizes[-1]

    kept = list(range(len(names)))
    weights, spread = _trimmed_fit(x, y)
    # A derived column loses its own point masses, so a number must follow very closely.
    limit = (0.3 if temporal else 0.08) * _trimmed_fit(x[:, :0], y)[1]
    if spread >= limit:
        return ()
    while len(kept) > 1:
        weakest = kept[int(np.argmin(np.abs(weights) * x[:, kept].std(axis=0)))]
        fewer = [index for index in kept if index != weakest]
        new_weights, new_spread = _trimmed_fit(x[:, fewer], y)
        if len(kept) <= _MOST_TERMS and new_spread > 1.5 * spread + 1e-9:
            break
        kept, weights, spread = fewer, new_weights, new_spread
    if spread >= limit:
        return ()
    return tuple(
        Term(names[index], _whole(weight * sizes[-1] / sizes[index]), typical[index])
        for index, weight in zip(kept, weights, strict=True)
    )


def _trimmed_fit(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, float]:
    """Least trimmed squares by concentration steps (Rousseeuw and Van Driessen 2006)."""
    design = np.column_stack([x, np.ones(len(y))])
    rows = np.arange(len(y))
    for _ in range(4):
        weights = np.linalg.lstsq(design[rows], y[rows], rcond=1e-10)[0]
        misses = np.abs(y - design @ weights)
        rows = np.argsort(misses, kind="stable")[: int(_TRUSTED * len(y))]
    return weights[:-1], float(misses[rows].mean())


def _whole(weight: float) -> float:
    """A weight within 2% of a plain unit is that unit, which keeps an exact sum exact."""
    unit = next((unit for unit in _UNITS if abs(abs(weight) / unit - 1) < 0.02), abs(weight))
    return float(np.copysign(unit, weight))
