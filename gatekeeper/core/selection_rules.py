"""What to do next with a set of candidates: refit some, audit some, or stop."""

from collections.abc import Collection, Sequence

from gatekeeper.core.policy import Priorities
from gatekeeper.core.ranking import candidate_scores
from gatekeeper.core.record import Assessment, Candidate, Ranking


def standing(assessments: dict[str, Assessment]) -> set[str]:
    """The candidates that have passed, or still could."""
    return {n for n, found in assessments.items() if found.verdict in ("pass", "not_assessed")}


def worth_refitting(
    candidates: Sequence[Candidate],
    assessments: dict[str, Assessment],
    screening: Collection[str],
    priorities: Priorities,
) -> list[str]:
    """Best first: those that are useful but leak, and outscore every candidate still standing."""
    scores = candidate_scores(candidates, (), priorities, screening)  # as if their risk were gone
    found = candidate_scores(candidates, standing(assessments), priorities, screening)
    to_beat = max((found[name] for name in standing(assessments)), default=-1)
    promising = [n for n in scores if scores[n] > to_beat and _useful_but_leaks(assessments[n])]
    return sorted(promising, key=lambda name: (-scores[name], name))


def to_audit(ranking: Ranking, assessments: dict[str, Assessment]) -> list[str]:
    """Under PC1, the first that could pass, unless it already has. Otherwise all that could."""
    hopeful = sorted(standing(assessments))
    if ranking.method == "pc1":
        hopeful = [name for name in ranking.order if name in hopeful][:1]
    return [name for name in hopeful if assessments[name].verdict == "not_assessed"]


def nearest_miss(candidates: Sequence[Candidate], assessments: dict[str, Assessment]) -> str | None:
    """The candidate that a refusal explains: fewest rules failed, then the most useful."""

    def distance(candidate: Candidate) -> tuple[bool, int, float, str]:
        found = assessments[candidate.name]
        lift = next((f.value or 0 for f in candidate.findings if f.rule == "lift_kept"), 0)
        failed = sum(outcome.verdict == "fail" for outcome in found.outcomes)
        return bool(found.barred), failed, -lift, candidate.name

    made = [candidate for candidate in candidates if candidate.stage != "crashed"]
    return min(made, key=distance).name if made else None


def _useful_but_leaks(assessment: Assessment) -> bool:
    missed = {outcome.kind for outcome in assessment.outcomes if outcome.verdict != "pass"}
    return missed == {"privacy"} and not assessment.barred
