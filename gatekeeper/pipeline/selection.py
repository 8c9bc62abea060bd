"""The loop from recipes to a ranking: screen, climb the privacy ladder, rank, audit."""

from collections.abc import Sequence

from gatekeeper.core import selection_rules
from gatekeeper.core.decision import assess
from gatekeeper.core.policy import Policy
from gatekeeper.core.ranking import by_first_component, with_scores
from gatekeeper.core.record import Assessment, History, Ranking
from gatekeeper.core.rules import RuleSet
from gatekeeper.execution.tasks import Recipe
from gatekeeper.metrics.catalogue import SCREENING
from gatekeeper.pipeline.candidate_runner import CandidateRunner
from gatekeeper.pipeline.recipes import next_rung

# Fixed, so that the candidates of a run do not depend on how many workers it has.
_REFITS_AT_ONCE = 2
_REQUESTED = {"method": "full", "cause": "requested", "reason": "The full ranking was asked for."}


def select(
    runner: CandidateRunner,
    policy: Policy,
    history: History,
    rules: RuleSet,
    refits: int,
    measure_all: bool,
) -> Ranking:
    """Work on the runner's screened candidates until one has passed or none can."""

    def assessments() -> dict[str, Assessment]:
        return {c.name: assess(c, policy, history, rules) for c in runner.candidates}

    ranking: Ranking | None = None
    while True:
        found = assessments()
        leaking = selection_rules.worth_refitting(
            runner.candidates, found, SCREENING, policy.ranking
        )
        if recipes := _untried(runner, leaking)[: min(refits, _REFITS_AT_ONCE)]:
            refits -= len(recipes)
            runner.make(recipes)
            continue
        # Trust is checked again for each new first choice. Once lost, it is not regained.
        if ranking is None or ranking.method == "pc1" or measure_all:
            ranking = by_first_component(
                runner.candidates, selection_rules.standing(found), SCREENING, policy.ranking
            )
        if measure_all:
            ranking = ranking.model_copy(update=_REQUESTED)
        waiting = [c.name for c in runner.candidates if c.stage == "screened"]
        names = waiting if measure_all else selection_rules.to_audit(ranking, found)
        if not names and not any(a.verdict == "pass" for a in found.values()):
            # A refusal shows every rule for the candidate that came closest.
            nearest = selection_rules.nearest_miss(runner.candidates, found)
            names = [name for name in waiting if name == nearest]
        if not names:
            return with_scores(
                ranking, runner.candidates, policy.ranking, selection_rules.standing(found)
            )
        runner.audit(names)


def _untried(runner: CandidateRunner, names: Sequence[str]) -> list[Recipe]:
    rungs = (next_rung(runner.recipes[name]) for name in names)
    return [recipe for recipe in rungs if recipe and recipe.name not in runner.recipes]
