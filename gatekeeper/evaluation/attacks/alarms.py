"""The worst-off patients: an average hides a leak that exposes only a few.

Each alarm counts the members among the highest scorers. Without a leak that count is
hypergeometric, and its binomial bound is on the safe side of that.
"""

import numpy as np

from gatekeeper.core.measurement import Finding
from gatekeeper.evaluation.attacks import attack_targets, matching
from gatekeeper.evaluation.attacks.membership import attacks, rarity_scores, sampled_rows
from gatekeeper.evaluation.attacks.views import View
from gatekeeper.evaluation.intervals import Interval, odds_bounds

_DEPTHS = (30, 60, 120, 240)
# The bound is set against a threefold enrichment. At 80/20 the shallowest look then trips on 30
# members out of 30, which a harmless file gives once in 800, and the deeper ones far less often.
_ALPHA = 0.1
_MOST_ENRICHMENT = 1000  # stands for "no non-member at all"


def top_ranked(view: View, *, thorough: bool) -> Finding:
    """How many times likelier a member is than a non-member to be at the very top."""
    panel = matching.attacked(view.cohort)
    rankings = {"rarity": (panel, rarity_scores(view, panel))}
    if thorough:
        rankings["ensemble"] = (
            view.cohort.cached(attack_targets.targets),
            view.cached(attacks)["ensemble"],
        )
    return _alarm("top_ranked", view, rankings, deepest=0.1)


def outliers(view: View) -> Finding:
    """The same among the most unusual patients."""
    panel = view.cohort.cached(attack_targets.outliers)
    return _alarm("outliers", view, {"rarity": (panel, rarity_scores(view, panel))}, deepest=0.5)


def _alarm(
    rule: str,
    view: View,
    rankings: dict[str, tuple[attack_targets.Targets, np.ndarray]],
    deepest: float,
) -> Finding:
    worst = {name: _enrichment(s, panel.member, deepest) for name, (panel, s) in rankings.items()}
    interval = max(worst.values(), key=lambda found: found.lower)
    panel = rankings["rarity"][0]
    margins = view.cached(matching.matches).margin[panel.rows]
    ranked = panel.rows[np.argsort(-margins, kind="stable")]
    return Finding(
        rule=rule,
        **vars(interval),
        patients=len(panel.member),
        sampled_rows=sampled_rows(view.cohort, panel) if rule == "top_ranked" else None,
        drivers=matching.drivers(view, ranked[: _DEPTHS[0]], ranked[_DEPTHS[0] :]),
        parts={name: found.value for name, found in worst.items()},
    )


def _enrichment(scores: np.ndarray, member: np.ndarray, deepest: float) -> Interval:
    """At the depth with the strongest evidence. Ties fall in the panel's random order."""
    ranked = member[np.argsort(-scores, kind="stable")]
    usual_odds = max(member.sum(), 0.5) / max((~member).sum(), 0.5)
    intervals = []
    for depth in _DEPTHS:
        if depth <= max(deepest * len(ranked), _DEPTHS[0]):
            inside, outside = int(ranked[:depth].sum()), int((~ranked[:depth]).sum())
            lower, upper = odds_bounds(inside, outside, _ALPHA)
            odds = np.array([np.clip(inside / max(outside, 0.5), lower, upper), lower, upper])
            intervals.append(Interval(*np.minimum(odds / usual_odds, _MOST_ENRICHMENT).tolist()))
    return max(intervals, key=lambda interval: interval.lower)
