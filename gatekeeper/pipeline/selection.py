"""The loop from recipes to a ranking: race, climb the privacy ladder, rank, audit, rehearse."""

from dataclasses import dataclass, field

from gatekeeper.core.decision import assess
from gatekeeper.core.policy import Policy
from gatekeeper.core.record import Assessment, History, Ranking
from gatekeeper.core.rules import RuleSet
from gatekeeper.evaluation.metrics import SCREENING
from gatekeeper.pipeline.candidates import CandidateRunner
from gatekeeper.pipeline.recipes import safer
from gatekeeper.pipeline.rehearsals import Rehearser
from gatekeeper.selection import next_step as selection_rules
from gatekeeper.selection.ranking import by_first_component, with_scores
from gatekeeper.synthesis.recipe import Recipe

# Fixed, so that the candidates of a run do not depend on how many workers it has.
_AT_ONCE = 2
_REQUESTED = {"method": "full", "cause": "requested", "reason": "The full ranking was asked for."}


@dataclass(eq=False)
class Selection:
    runner: CandidateRunner
    rehearser: Rehearser
    policy: Policy
    history: History
    rules: RuleSet
    refits: int  # how many are left
    measure_all: bool
    # The full recipes of the candidates that have had only their first round so far.
    in_race: dict[str, Recipe] = field(default_factory=dict)
    _refitted: set[str] = field(default_factory=set)
    _by_screening: Ranking | None = None

    def run(self) -> Ranking:
        """Work on the runner's screened candidates until one has passed or none can."""
        steps = (self._refit, self._train_further, self._audit, self._rehearse, self._explain)
        while any(step() for step in steps):
            pass
        return self._ranking()

    def _refit(self) -> bool:
        """A safer version of each candidate that would lead if it leaked less."""
        finished = [c for c in self.runner.candidates if c.name not in self.in_race]
        leaking = selection_rules.worth_refitting(
            finished, self._assessments(), self._hopeful(), SCREENING, self.policy.ranking
        )
        recipes: dict[str, Recipe] = {}
        for name in (name for name in leaking if name not in self._refitted):
            if len(recipes) == min(self.refits, _AT_ONCE):
                break
            candidate = next(c for c in finished if c.name == name)
            rows, aim = self.rehearser.cohort.rows, self.rehearser.aim(candidate)
            recipe = safer(self.runner.recipes[name], candidate, rows, aim)
            if recipe and recipe.name not in self.runner.recipes:
                self._refitted.add(name)
                recipes[recipe.name] = recipe
        self.refits -= len(recipes)
        return self._make(list(recipes.values()))

    def _train_further(self) -> bool:
        found = self._assessments()
        waiting = [n for n in self.in_race if found[n].verdict != "error" and not found[n].barred]
        # Where all have drawn small files, the best sets the mark before another draws a large one.
        has_leader = len(self.in_race) < len(self.runner.recipes)
        names = self._can_still_win(waiting)[: _AT_ONCE if has_leader else 1]
        return self._make([self.in_race.pop(name) for name in names])

    def _audit(self) -> bool:
        hopeful, found = self._hopeful(), self._assessments()
        # Trust is checked again for each new first choice. Once lost, it is not regained.
        if self._by_screening is None or self._by_screening.method == "pc1" or self.measure_all:
            self._by_screening = by_first_component(
                self.runner.candidates, hopeful, SCREENING, self.policy.ranking
            )
        names = [c.name for c in self.runner.candidates if c.stage == "screened"]
        if not self.measure_all:
            if self._by_screening.method == "full":
                clear = {name for name in hopeful if found[name].verdict != "inconclusive"}
                hopeful = clear | set(self._can_still_win(sorted(hopeful)))
            names = selection_rules.to_audit(self._by_screening, hopeful, names)
        if names:
            self.runner.audit(names)
        return bool(names)

    def _rehearse(self) -> bool:
        """The first choice meets the informed attacker. If it passes, nothing more is needed."""
        hopeful = self._hopeful()
        first = next((name for name in self._ranking().order if name in hopeful), None)
        if first is None or self._assessments()[first].verdict == "pass":
            return False
        self.rehearser.test(first)
        return True

    def _explain(self) -> bool:
        """A refusal shows every rule, measured to the end, for the candidate that came closest."""
        candidates, found = self.runner.candidates, self._assessments()
        if any(assessment.verdict == "pass" for assessment in found.values()):
            return False
        nearest = selection_rules.nearest_miss(candidates, found)
        if nearest in self.rehearser.cut_short:
            self.rehearser.test(nearest, to_the_end=True)
            return True
        if (
            nearest in self.in_race
            and self.in_race[nearest].rows != self.runner.recipes[nearest].rows
        ):
            return self._make([self.in_race.pop(nearest)])  # at the size that was asked for
        names = [c.name for c in candidates if c.name == nearest and c.stage == "screened"]
        if names:
            self.runner.audit(names)
        return bool(names)

    def _make(self, recipes: list[Recipe]) -> bool:
        if recipes:
            self.runner.make(recipes)
        return bool(recipes)

    def _assessments(self) -> dict[str, Assessment]:
        candidates = self.runner.candidates
        return {c.name: assess(c, self.policy, self.history, self.rules) for c in candidates}

    def _hopeful(self) -> set[str]:
        """Those that have had their full training, and have passed or still could."""
        narrow = self.rehearser.can_narrow
        standing = selection_rules.standing(self.runner.candidates, self._assessments(), narrow)
        return standing - set(self.in_race)

    def _can_still_win(self, names: list[str]) -> list[str]:
        return selection_rules.can_still_win(
            self.runner.candidates, names, self._hopeful(), SCREENING, self.policy.ranking
        )

    def _ranking(self) -> Ranking:
        assert self._by_screening
        ranking = self._by_screening.model_copy(update=_REQUESTED if self.measure_all else {})
        return with_scores(ranking, self.runner.candidates, self.policy.ranking, self._hopeful())
