"""The values that a kind allows between its bounds. Dates are in seconds."""

import numpy as np

from gatekeeper.core.kinds import Calendar, Clock, Quantity
from gatekeeper.core.schema import Column

_PERIODS = {"year": ("M8[Y]", 365.25), "month": ("M8[M]", 30.44), "day": ("M8[D]", 1)}  # in days


def step_of(column: Column) -> float | None:
    if column.period:
        return _PERIODS[column.period][1] * 86_400
    match column.kind:
        case Quantity(step=step):
            return step
        case Clock(step=step):
            return step or (
                1 if column.type == "integer" or column.kind.format == "0805" else 1 / 60
            )
        case Calendar(step=float(minutes)) if column.type == "datetime":
            return minutes * 60
    return None


def on_grid(numbers: np.ndarray, column: Column) -> np.ndarray:
    step = step_of(column)
    if step is None:
        return numbers
    if column.period:
        held = np.abs(numbers) < 1e12
        moments = np.where(held, numbers + step / 2, 0).astype(np.int64).astype("M8[s]")
        starts = moments.astype(_PERIODS[column.period][0]).astype("M8[s]").astype(np.int64)
        return np.where(held, starts, numbers)
    multiples = np.rint(numbers / step) * step + 0.0
    if isinstance(column.kind, Clock):
        return np.rint(multiples * 60) / 60
    return np.round(multiples, 10)


def is_limit(numbers: np.ndarray, column: Column) -> np.ndarray:
    limits = column.kind.censored if isinstance(column.kind, Quantity) else []
    return np.isin(numbers, [limit.stand_in for limit in limits])
