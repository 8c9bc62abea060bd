"""The worst-off patients: an average hides a leak that exposes only a few.

Each alarm takes several looks at the highest scorers, and counts the members among them. Without a
leak that count is hypergeometric, and its binomial bound is on the safe side of that. A finding's
parts hold the counts of every look, so that those of several trials can be added up.
"""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from gatekeeper.core.measurement import Finding
from gatekeeper.evaluation.attacks import attack_targets, matching
from gatekeeper.evaluation.attacks.attack_targets import Targets
from gatekeeper.evaluation.attacks.membership import attacks, rarity_scores, sampled_rows
from gatekeeper.evaluation.attacks.views import View
from gatekeeper.evaluation.intervals import Interval, odds_bounds

_DEPTHS = (30, 60, 120, 240)
_DEEPEST = {"top_ranked": 0.1, "outliers": 0.5}  # of the patients who are ranked
# The bound is set against a threefold enrichment. At 80/20 the shallowest look then trips on 30
# members out of 30, which a harmless file gives once in 800, and the deeper ones far less often.
_ALPHA = 0.1
_MOST_ENRICHMENT = 1000  # stands for "no non-member at all"


def top_ranked(view: View, *, thorough: bool) -> Finding:
    """Return how many times likelier a member is than a non-member to be at the very top."""
    panel = matching.attacked(view.cohort)
    counts = _looks("top_ranked", "rarity", rarity_scores(view, panel), panel.member)
    if thorough:
        member = view.cohort.cached(attack_targets.targets).member
        counts |= _looks("top_ranked", "ensemble", view.cached(attacks)["ensemble"], member)
    found = _alarm("top_ranked", view, panel, counts)
    return found.model_copy(update={"sampled_rows": sampled_rows(view.cohort, panel)})


def outliers(view: View) -> Finding:
    """Return the same among the most unusual patients."""
    panel = view.cohort.cached(attack_targets.outliers)
    counts = _looks("outliers", "rarity", rarity_scores(view, panel), panel.member)
    return _alarm("outliers", view, panel, counts)


def pooled(findings: Sequence[Finding]) -> Finding:
    """Return one alarm's finding on several trials together."""
    counts: Counter[str] = Counter()
    for finding in findings:
        counts.update(finding.parts)
    return _finding(findings[0].rule, counts)


def second_look(view: View, rule: str) -> Finding:
    """Return an alarm's finding with more non-members, for a file that cannot be rehearsed.

    The other real patients stand in for a file that every patient is absent from. Those scores join
    the few of the holdout. Each attack's deepest look counts too, since only the shallow ones are
    short of non-members.
    """
    cohort, is_top = view.cohort, rule == "top_ranked"
    first = top_ranked(view, thorough=True) if is_top else outliers(view)
    panel = matching.attacked(cohort) if is_top else cohort.cached(attack_targets.outliers)
    scores, member = rarity_scores(view, panel), panel.member
    natural = panel.worst(matching.natural_margins(view, panel.rows))
    # Shuffled, so that ties favour neither side.
    order = np.random.default_rng(cohort.seed).permutation(2 * len(member))
    scores, member = np.r_[scores, natural][order], np.r_[member, np.zeros_like(member)][order]
    depth = max(int(name.split()[1]) for name in first.parts)
    deepest = {k: n for k, n in first.parts.items() if int(k.split()[1]) == depth > _DEPTHS[0]}
    return _finding(rule, _looks(rule, "beside_patients", scores, member) | deepest)


def _alarm(rule: str, view: View, panel: Targets, counts: Mapping[str, float]) -> Finding:
    margins = view.cached(matching.matches).margin[panel.rows]
    ranked = panel.rows[np.argsort(-margins, kind="stable")]
    drivers = matching.drivers(view, ranked[: _DEPTHS[0]], ranked[_DEPTHS[0] :])
    described = {"patients": len(panel.member), "drivers": drivers}
    return _finding(rule, counts).model_copy(update=described)


def _looks(rule: str, attack: str, scores: np.ndarray, member: np.ndarray) -> dict[str, float]:
    """At each depth: the members, the others, and the members that chance would put there.

    Ties fall in the panel's random order.
    """
    ranked, counts = member[np.argsort(-scores, kind="stable")], {}
    for depth in _DEPTHS:
        if depth <= max(_DEEPEST[rule] * len(ranked), _DEPTHS[0]):
            top = ranked[:depth]
            counts[f"{attack} {depth} members"] = float(top.sum())
            counts[f"{attack} {depth} others"] = float((~top).sum())
            counts[f"{attack} {depth} expected"] = float(len(top) * member.mean())
    return counts


def _finding(rule: str, counts: Mapping[str, float]) -> Finding:
    """From the look with the strongest evidence."""
    intervals = []
    for look in dict.fromkeys(name.rpartition(" ")[0] for name in counts):
        inside, outside, expected = (
            counts[f"{look} {n}"] for n in ("members", "others", "expected")
        )
        lower, upper = odds_bounds(int(inside), int(outside), _ALPHA)
        odds = np.array([np.clip(inside / max(outside, 0.5), lower, upper), lower, upper])
        usual = max(expected, 1e-9) / max(inside + outside - expected, 1e-9)
        intervals.append(Interval(*np.minimum(odds / usual, _MOST_ENRICHMENT).tolist()))
    strongest = max(intervals, key=lambda interval: interval.lower)
    return Finding(rule=rule, **vars(strongest), parts=dict(counts))
