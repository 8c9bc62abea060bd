"""Kaplan-Meier curves: each group's share without the event, with Greenwood's errors."""

from functools import partial

import numpy as np

from gatekeeper.analyses.protocol import Cases, Estimand, Estimator, Fit

_FEWEST_POINTS, _MOST_POINTS, _SHOWN = 3, 24, 4  # on one curve
_PATIENTS_A_POINT = 60  # each point is a real figure that the file repeats


def plan(cases: Cases, groups: list[str], cell: int) -> tuple[list[Estimand], Estimator]:
    """Choose round times with a whole cell of events before, between and at risk after them."""
    points, estimands = [], []
    for group, name in enumerate(groups):
        own = cases.only(cases.strata == group)
        if not own.outcome.any():
            continue
        size = len(np.unique(own.patients))
        count = int(np.clip(size // _PATIENTS_A_POINT, _FEWEST_POINTS, _MOST_POINTS))
        spread = np.quantile(own.time[own.outcome == 1], np.linspace(0, 0.97, count + 1)[1:])
        times = [-1.0]
        for time in (float(f"{time:.2g}") for time in spread):
            since = (own.outcome == 1) & (own.time > times[-1]) & (own.time <= time)
            if min(len(np.unique(own.patients[f])) for f in (since, own.time > time)) >= cell:
                times.append(time)
        shown = times[:0:-1][:: max(-(-(len(times) - 1) // _SHOWN), 1)]
        points += [(group, time) for time in times[1:]]
        estimands += [Estimand("", name or None, time=t, asked=t in shown) for t in times[1:]]
    return estimands, partial(_survival, points)


def _survival(points: list[tuple[int, float]], cases: Cases, fitted: np.ndarray) -> Fit:
    found = Fit.none(len(fitted), len(points))
    for group in {group for group, _ in points}:
        rows = np.flatnonzero(cases.strata == group)
        times, moment = np.unique(cases.time[rows], return_inverse=True)
        happened = cases.outcome[rows]
        events = np.bincount(moment, fitted[rows] * happened)
        at_risk = np.cumsum(np.bincount(moment, fitted[rows])[::-1])[::-1]
        left = np.maximum(at_risk - events, 1)
        survival = np.cumprod(1 - events / np.maximum(at_risk, 1))
        greenwood = np.cumsum(events / np.maximum(at_risk, 1) / left)
        for index, (own, time) in enumerate(points):
            last = np.searchsorted(times, time, side="right") - 1
            if own == group and last >= 0 and 0 < survival[last] < 1:
                found.values[index] = survival[last]
                found.errors[index] = survival[last] * np.sqrt(greenwood[last])
                found.influence[rows, index] = survival[last] * (
                    greenwood[np.minimum(moment, last)] - happened * (moment <= last) / left[moment]
                )
    return found
