"""How membership evidence adds up over files, and how it falls with fewer rows.

An AUC is taken as two normal distributions a distance d apart: AUC = Φ(d / √2). Independent files
add their d². Files about the same patients repeat each other's errors, and so add less.
"""

import math
from collections.abc import Iterable, Sequence
from statistics import NormalDist

from gatekeeper.core.measurement import Finding
from gatekeeper.core.record import History

# A file's evidence grows with its rows, and has half of its limit at this many a training row.
_HALF_AT = 1.5
_NOISE = 0.01  # how much the bounds of two like files differ


def pooled_auc(aucs: Iterable[float]) -> float:
    return NormalDist().cdf(math.sqrt(sum(_distance(auc) ** 2 for auc in aucs)))


def headroom(limit: float, earlier: Iterable[float]) -> float:
    """The highest AUC that one more file may have. 0.5 where nothing is left."""
    left = _distance(limit) ** 2 - _distance(pooled_auc(earlier)) ** 2
    return NormalDist().cdf(math.sqrt(max(left, 0)))


def worst_group(history: History, bounds: Sequence[float]) -> list[float]:
    """Return the bounds of the releases that the worst-off patients are in.

    `bounds` has one for each of `history.releases`. A record without groups has only their number.
    """
    if not history.groups:
        return sorted(bounds, reverse=True)[: history.release_count]
    return max(([bounds[place] for place in group] for group in history.groups), key=pooled_auc)


def bound_so_far(history: History) -> float:
    """Return the worst-off patients' pooled bound, over the releases that have one on record."""
    return pooled_auc(worst_group(history, [r.membership_upper or 0.5 for r in history.releases]))


def bound_behind(history: History, signed: Sequence[float]) -> float:
    """Return the bound for the patients behind a file, given those signed for its parts.

    A release without a bound on record was rehearsed for a signed one, and is what that one leaves.
    """
    recorded = [release.membership_upper for release in history.releases]
    implied = headroom(max(signed), [min(filter(None, recorded), default=0.5)])
    pooled = pooled_auc(worst_group(history, [bound or implied for bound in recorded]))
    return max(*signed, round(pooled - 1e-9, 9))


def auc_of_figures(figures: int, patients: int) -> float:
    """Return the most that exact figures tell: k about n patients give d² = k / n."""
    return NormalDist().cdf(math.sqrt(figures / (2 * patients)))


def is_crowded(history: History, limit: float) -> bool:
    """Whether one more file like the earlier ones would hardly keep the limit. Only a forecast."""
    bounds = [release.membership_upper or 0.5 for release in history.releases]
    return bool(bounds) and headroom(limit, [bound_so_far(history)]) < max(bounds) + _NOISE


def pooled_with(alone: Finding, others: Sequence[float]) -> Finding:
    """Other evidence counts at its upper bound, so it cannot raise the lower one."""
    if not others or alone.value is None or alone.upper is None:
        return alone
    upper = max(pooled_auc([alone.upper, *others]), alone.upper)
    value = min(max(pooled_auc([alone.value, *others]), alone.value), upper)
    return alone.model_copy(update={"value": value, "upper": upper})


def with_earlier(alone: Finding, earlier: list[float], limit: float) -> Finding:
    pooled, reason = pooled_with(alone, earlier), alone.reason
    if alone.upper and pooled.upper and alone.upper <= limit < pooled.upper:
        reason = (
            "The file alone is within the limit, but not once it is pooled with the earlier "
            "releases of these patients."
        )
    return pooled.model_copy(update={"reason": reason})


def scaled(auc: float, share: float) -> float:
    """Return the AUC from this share of the evidence. Two halves pool to the whole."""
    return NormalDist().cdf(_distance(auc) * math.sqrt(share))


def figures_for(auc: float, patients: int) -> int:
    """Return how many exact figures about these patients give a tracing attacker this AUC."""
    return int(2 * patients * _distance(auc) ** 2)


def rows_for(wanted: float, measured: float, rows: int, training_rows: int) -> float:
    """About how many rows bring a file's AUC from `measured` down to `wanted`. Only a guide."""
    reached = rows / (rows + _HALF_AT * training_rows)
    share = reached * min(_distance(wanted) / max(_distance(measured), 1e-9), 1) ** 2
    return _HALF_AT * training_rows * share / (1 - share)


def _distance(auc: float) -> float:
    return NormalDist().inv_cdf(min(max(auc, 0.5), 1 - 1e-9))
