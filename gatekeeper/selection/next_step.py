"""What to do next with a set of candidates: train some further, refit some, audit some, or stop."""

from collections.abc import Collection, Sequence

from gatekeeper.core.gate import Outcome
from gatekeeper.core.policy import Priorities
from gatekeeper.core.record import Assessment, Candidate, Ranking
from gatekeeper.core.rules import REHEARSED_ALARMS, REHEARSED_RULES
from gatekeeper.selection.ranking import candidate_scores, held_back_by_risk

# Of what a score lacks of 1, the share that further training or other metrics might still add.
_CATCH_UP = 0.3


def standing(
    candidates: Sequence[Candidate], assessments: dict[str, Assessment], can_narrow: bool
) -> set[str]:
    """The candidates that have passed, or still could.

    One that is only inconclusive still could, as long as rehearsals `can_narrow` its intervals.
    An alarm gets a second look even without them.
    """

    def could_pass(candidate: Candidate) -> bool:
        found = assessments[candidate.name]
        if found.verdict != "inconclusive":
            return found.verdict in ("pass", "not_assessed")
        statuses = [m.status for m in candidate.measurements] + [
            f.status for f in candidate.findings
        ]
        whole = "failed" not in statuses
        rules = {outcome.rule for outcome in _missed(found)}
        open_to_evidence = REHEARSED_RULES if can_narrow else REHEARSED_ALARMS
        return candidate.provisional and whole and rules <= set(open_to_evidence)

    return {candidate.name for candidate in candidates if could_pass(candidate)}


def can_still_win(
    candidates: Sequence[Candidate],
    names: Collection[str],
    leaders: Collection[str],
    screening: Collection[str],
    priorities: Priorities,
) -> list[str]:
    """Best first: those of `names` whose screening score is within reach of the best leader's."""
    scores = candidate_scores(candidates, leaders, priorities, screening)
    to_beat = max((scores[name] for name in leaders), default=-1)
    near = [name for name in names if scores[name] + _CATCH_UP * (1 - scores[name]) >= to_beat]
    return sorted(near, key=lambda name: (-scores[name], name))


def worth_refitting(
    candidates: Sequence[Candidate],
    assessments: dict[str, Assessment],
    hopeful: Collection[str],
    screening: Collection[str],
    priorities: Priorities,
) -> list[str]:
    """Best first: the useful ones that would take the lead if they leaked less."""
    harmless = candidate_scores(candidates, (), priorities, screening)
    scores = candidate_scores(candidates, hopeful, priorities, screening)
    to_beat = max((scores[name] for name in hopeful), default=-1)
    leaking = [
        c.name
        for c in candidates
        if c.name not in hopeful
        and harmless[c.name] > to_beat
        and _useful_but_leaks(c, assessments[c.name])
    ]
    promising = leaking + held_back_by_risk(candidates, hopeful, priorities, screening)
    return sorted(promising, key=lambda name: (-harmless[name], name))


def to_audit(ranking: Ranking, hopeful: Collection[str], screened: Collection[str]) -> list[str]:
    """Under PC1, the first that could pass, unless it has been audited. Else all that could."""
    names = sorted(hopeful)
    if ranking.method == "pc1":
        names = [name for name in ranking.order if name in hopeful][:1]
    return [name for name in names if name in screened]


def nearest_miss(candidates: Sequence[Candidate], assessments: dict[str, Assessment]) -> str | None:
    """The candidate that a refusal explains: the best tested, fewest rules failed, most useful."""

    def distance(candidate: Candidate) -> tuple[bool, bool, int, float, str]:
        found = assessments[candidate.name]
        lift = next((f.value or 0 for f in candidate.findings if f.rule == "lift_kept"), 0)
        failed = sum(outcome.verdict == "fail" for outcome in found.outcomes)
        return bool(found.barred), candidate.provisional, failed, -lift, candidate.name

    made = [candidate for candidate in candidates if candidate.stage != "crashed"]
    return min(made, key=distance).name if made else None


def _missed(assessment: Assessment) -> list[Outcome]:
    return [outcome for outcome in assessment.outcomes if outcome.verdict != "pass"]


def _useful_but_leaks(candidate: Candidate, assessment: Assessment) -> bool:
    """A floor that is merely undecided does not count against it, if its estimate is above."""
    values = {finding.rule: finding.value for finding in candidate.findings}
    missed = _missed(assessment)
    useless = any(
        o.kind == "usefulness"
        and (o.verdict == "fail" or o.test != "floor" or (values.get(o.rule) or 1) < o.limit)
        for o in missed
    )
    leaks = any(o.kind == "privacy" and values.get(o.rule) is not None for o in missed)
    return leaks and not useless and not assessment.barred
