"""Confidence bounds. Every array here holds one entry a patient, and `alpha` is one-sided."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from scipy.special import betaincinv


@dataclass(frozen=True)
class Statistic:
    value: float
    error: float  # standard error


@dataclass(frozen=True)
class Interval:
    value: float
    lower: float
    upper: float


def auc(scores: np.ndarray, member: np.ndarray) -> Statistic:
    """Return the chance that a member outscores a non-member, with a tie as half.

    The variance is never less than that of a guess (Mann and Whitney 1947), so that neither ties
    nor a handful of patients can make a bound look tight.
    """
    value, influence = auc_influence(scores, member)
    m, n = int(member.sum()), int((~member).sum())
    return Statistic(value, float(np.sqrt(max(influence @ influence, (m + n + 1) / (12 * m * n)))))


def auc_influence(scores: np.ndarray, positive: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the AUC, and each entry's share of its sampling error (DeLong et al. 1988)."""
    above = placements(scores[positive], scores[~positive])
    below = 1 - placements(scores[~positive], scores[positive])
    value, influence = float(above.mean()), np.empty(len(scores))
    influence[positive] = (above - value) / len(above)
    influence[~positive] = (below - value) / len(below)
    return value, influence


def placements(scores: np.ndarray, among: np.ndarray) -> np.ndarray:
    """The share of `among` that each score beats, with a tie as half."""
    ordered = np.sort(among)
    beaten = np.searchsorted(ordered, scores, "left") + np.searchsorted(ordered, scores, "right")
    return beaten / (2 * len(ordered))


def advantage(success: np.ndarray, member: np.ndarray) -> Statistic:
    """Members' mean success minus non-members'.

    For the variance each side gains one success and one failure (Agresti and Caffo 2000).
    """
    sides = [np.append(success[side], [0, 1]) for side in (member, ~member)]
    variance = sum(side.var() / len(side) for side in sides)
    difference = success[member].mean() - success[~member].mean()
    return Statistic(float(difference), float(np.sqrt(variance)))


def worst_of(
    required: Sequence[Statistic],
    alpha: float,
    *,
    no_risk: float,
    supporting: Sequence[Statistic] = (),
) -> Interval:
    """Bounds on the largest of several risks.

    Passing needs every upper bound to hold, which takes no correction (Berger 1982). Failing
    needs only one lower bound, so those share `alpha`. An estimate below `no_risk` is luck, and
    buys no tighter bound. A `supporting` attack is too noisy to be held to the limit, and counts
    only where it is confidently worse than all the required ones.
    """
    z_upper = NormalDist().inv_cdf(1 - alpha)
    z_lower = NormalDist().inv_cdf(1 - alpha / (len(required) + len(supporting)))

    def upper(estimates: Iterable[Statistic]) -> float:
        return max(max(e.value, no_risk) + z_upper * e.error for e in estimates)

    ceiling = upper(required)
    counted = [*required, *(e for e in supporting if e.value - z_lower * e.error > ceiling)]
    value = max(e.value for e in counted)
    lower = max(e.value - z_lower * e.error for e in counted)
    return Interval(*np.clip([value, lower, upper(counted)], no_risk, 1).tolist())


def odds_bounds(hits: int, others: int, alpha: float) -> tuple[float, float]:
    """Exact bounds on the ratio of two counts' means (Clopper and Pearson 1934)."""
    low = float(betaincinv(hits, others + 1, alpha)) if hits else 0.0
    high = float(betaincinv(hits + 1, others, 1 - alpha)) if others else 1.0
    return low / (1 - low), high / (1 - high) if high < 1 else np.inf
