"""Detection limits, shown so that a model keeps their shares."""

from functools import partial

import numpy as np

from gatekeeper.core.kinds import Quantity
from gatekeeper.synthesis.models.recoding.recoded import Recoded, Values


def slot_limits(table: Recoded) -> None:
    """Each limit gets a step of its own on the number line, and values beyond it make room.

    So `<0.5` is shown as 0.4: the commonest value at the low end, whose share a model keeps.
    """
    for column in table.job.schema.columns:
        kind = column.kind
        if not (isinstance(kind, Quantity) and kind.limits):
            continue
        slots, values = _Slots(kind), table.shown(column.name)
        low, high, margin = column.public.low, column.public.high, slots.step * len(kind.limits)
        room = {"low": low and low - margin, "high": high and high + margin}
        table.show(column.name, slots.shown(values), public=column.public.model_copy(update=room))
        # Whether anything is measured beyond a limit is a fact of the rows.
        measured = values[:0] if table.private else values[~np.isnan(values)]
        table.ways_back.append(partial(slots.back, column.name, measured))


class _Slots:
    def __init__(self, kind: Quantity) -> None:
        self.limits = limits = kind.censored
        self.step = kind.step or min(limit.last_digit for limit in limits)
        self.stand_ins = np.array([limit.stand_in for limit in limits])
        self.lower = sum(limit.is_lower for limit in limits)
        places = np.ceil(self.stand_ins / self.step) + np.arange(len(limits)) - self.lower
        self.slots = np.round(places * self.step, 10)

    def shown(self, values: np.ndarray) -> np.ndarray:
        return self._moved(values, self.stand_ins, self.slots, 1)

    def back(self, name: str, measured: np.ndarray, drawn: Values, _: np.random.Generator) -> None:
        values = self._moved(drawn[name], self.slots, self.stand_ins, -1)
        for limit in self.limits:
            if limit.is_inclusive and limit.figure not in measured:
                values[values == limit.figure] = limit.stand_in
        first, last = self.limits[0], self.limits[-1]
        if first.is_lower and not (measured < first.stand_in).any():
            values = np.maximum(values, first.stand_in)
        if not last.is_lower and not (measured > last.stand_in).any():
            values = np.minimum(values, last.stand_in)
        drawn[name] = values

    def _moved(self, values: np.ndarray, old: np.ndarray, new: np.ndarray, way: int) -> np.ndarray:
        passed = np.searchsorted(old, values)
        shifts = way * self.step * (passed - self.lower)
        moved = np.where(shifts == 0, values, np.round(values + shifts, 10))
        for before, after in zip(old, new, strict=True):
            moved[np.isclose(values, before, rtol=0, atol=self.step * 1e-6)] = after
        return moved
