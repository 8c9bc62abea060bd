"""Gets candidates made and measured, and gathers the results into one `Candidate` each."""

from collections.abc import Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, as_completed, wait
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from gatekeeper.cohort.storing import copy_cohort
from gatekeeper.core.gate import judge
from gatekeeper.core.measurement import Finding
from gatekeeper.core.policy import Policy
from gatekeeper.core.record import Candidate
from gatekeeper.core.rules import REHEARSED_ALARMS
from gatekeeper.core.usefulness import Usefulness
from gatekeeper.execution.pool import Pool
from gatekeeper.execution.step import Result
from gatekeeper.pipeline.events import Event, Listener, Stage
from gatekeeper.pipeline.steps import (
    Attack,
    Context,
    Evidence,
    Fit,
    Made,
    Measure,
    OnCandidate,
    Screen,
)
from gatekeeper.pipeline.whole_cohort import ChooseForAll, Chosen, Describe
from gatekeeper.synthesis.recipe import Recipe

T = TypeVar("T")
_ORDER = ("screen", "attack", "measure", "undecided", "rehearse", "final", "last_check")


@dataclass(eq=False)
class CandidateRunner:
    pool: Pool
    context: Context
    listener: Listener
    recipes: dict[str, Recipe] = field(default_factory=dict)
    _made: dict[str, Result[Made]] = field(default_factory=dict)
    _chosen: dict[str, Chosen] = field(default_factory=dict)
    _evidence: dict[str, dict[str, Result[Evidence]]] = field(default_factory=dict)

    @property
    def candidates(self) -> list[Candidate]:
        return [self.candidate(name) for name in sorted(self.recipes)]

    def digest(self, name: str) -> str:
        made = self._made[name].value
        assert made
        return made.digest

    def rows_to_release(self, name: str) -> tuple[Path, str]:
        """Return where they lie, and their digest."""
        work, chosen = self.pool.work, self._chosen.get(name)
        return (
            (work.final(name), chosen.digest)
            if chosen
            else (work.candidate(name), self.digest(name))
        )

    def show_released_rows(self, name: str) -> None:
        """Leave in `candidates/` the rows that are released, and keep the trial's beside them."""
        work, tables = self.pool.work, self.context.stored.contents.tables
        copy_cohort(work.candidate(name), work.tested(name), tables)
        if name in self._chosen:
            copy_cohort(work.final(name), work.candidate(name), tables)

    def start(self, step: type[OnCandidate[T]], name: str, **more: Any) -> Future[Result[T]]:
        recipe, digest = self.recipes[name], self.digest(name)
        return self.pool.start(step(context=self.context, recipe=recipe, digest=digest, **more))

    def describe(self, name: str) -> Result[Usefulness]:
        chosen = self._chosen.get(name)
        return self.start(Describe, name, final=chosen and chosen.digest).result()

    def make(self, recipes: Sequence[Recipe]) -> None:
        """Generate and screen each recipe, in the order given."""
        # A file does not depend on the error rate, so another rate costs no refit.
        context = self.context.model_copy(update={"alpha": 0})
        running: dict[Future[Any], str] = {}
        for recipe in recipes:
            # A candidate that is trained further keeps its name, and nothing else.
            self.recipes[recipe.name], self._evidence[recipe.name] = recipe, {}
            self._made.pop(recipe.name, None)
            running[self.pool.start(Fit(context=context, recipe=recipe))] = recipe.name
        self.listener(Event("generate", "Training", len(self._made), len(self.recipes)))
        while running:
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                name, result = running.pop(future), future.result()
                if name in self._made:
                    self._evidence[name]["screen"] = result
                    done = sum("screen" in found for found in self._evidence.values())
                    total = len(self.recipes) - sum(bool(r.error) for r in self._made.values())
                    self._tell("screen", name, "screened", result, done, total)
                    continue
                self._made[name] = result
                self._tell(
                    "generate", name, "generated", result, len(self._made), len(self.recipes)
                )
                if not result.error:
                    running[self.start(Screen, name)] = name

    def audit(self, names: Iterable[str]) -> None:
        """Measure every remaining metric and rule."""
        steps: dict[str, type[OnCandidate[Evidence]]] = {"attack": Attack, "measure": Measure}
        running = {self.start(steps[key], name): (name, key) for name in names for key in steps}
        self.listener(Event("audit", "Attacking and measuring", 0, len(running)))
        for done, future in enumerate(as_completed(running), start=1):
            name, key = running[future]
            result = self._evidence[name][key] = future.result()
            verb = "attacked" if key == "attack" else "measured"
            self._tell("audit", name, verb, result, done, len(running))

    def settle(self, name: str, evidence: Evidence, seconds: float) -> None:
        """Take what the informed attacker and the rehearsals showed."""
        self._evidence[name]["rehearse"] = Result(value=evidence, seconds=round(seconds, 2))

    def choose_for_all(self, name: str, policy: Policy) -> bool:
        """Have a steered candidate's rows chosen for the whole cohort. Returns whether that is new.

        Whether the candidate still passes has then to be decided again.
        """
        made = self._made[name].value
        if not made or not made.drawn or "final" in self._evidence[name]:
            return False
        result, evidence = self.start(ChooseForAll, name, drawn=made.drawn).result(), None
        if result.value:
            self._chosen[name] = result.value
            evidence = self._weigh_final(name, result.value.choice.findings, policy)
        self._evidence[name]["final"] = Result(
            value=evidence, error=result.error, seconds=result.seconds
        )
        self._tell("audit", name, "chosen for the whole cohort", result, 1, 1)
        return True

    def _weigh_final(self, name: str, found: Sequence[Finding], policy: Policy) -> Evidence:
        """Return the findings on the final rows that overrule the trials.

        An undecided alarm sends the candidate back to be rehearsed, unless that has settled it.
        """
        verdicts = {outcome.rule: outcome.verdict for outcome in judge(found, policy)}
        missed = [finding for finding in found if verdicts[finding.rule] != "pass"]
        if all(
            f.rule in REHEARSED_ALARMS and f.status == "measured" and verdicts[f.rule] != "fail"
            for f in missed
        ):
            rehearsal = self.candidate(name).rehearsal
            if {finding.rule for finding in missed} - set(rehearsal.rules if rehearsal else ()):
                self._evidence[name]["undecided"] = Result(value=Evidence(findings=tuple(missed)))
                del self._evidence[name]["rehearse"]
            missed = []
        return Evidence(findings=tuple(f for f in found if f in missed or f.rule == "estimates"))

    def overrule(self, name: str, finding: Finding) -> None:
        """Take what the last check found in the written files."""
        self._evidence[name]["last_check"] = Result(value=Evidence(findings=(finding,)))

    def candidate(self, name: str, without: str | None = None) -> Candidate:
        """Gather the results, if need be `without` one step's."""
        recipe, made, found = self.recipes[name], self._made[name], self._evidence[name]
        steps = {key: found[key] for key in _ORDER if key in found and key != without}
        evidence = [result.value for result in steps.values() if result.value]
        error = made.error or next((r.error for r in steps.values() if r.error), None)
        # A later step's finding for a rule replaces an earlier one's.
        findings = {finding.rule: finding for each in evidence for finding in each.findings}
        counts = made.value.model_dump(exclude={"digest", "drawn"}) if made.value else {}
        if chosen := self._chosen.get(name):
            counts["rule_breaks"] = chosen.rule_breaks
        return Candidate(
            name=recipe.name,
            model=recipe.model,
            title=recipe.title,
            in_study=recipe.in_study,
            rung=recipe.regularisation,
            budget=recipe.budget,
            stage="crashed" if error else "audited" if "attack" in steps else "screened",
            error=error,
            **counts,
            figures=recipe.figures,
            final=chosen.choice if chosen else None,
            notes=recipe.notes,
            measurements=tuple(m for each in evidence for m in each.measurements),
            findings=tuple(findings.values()),
            effort=None if recipe.received else recipe.effort,
            rows_asked=recipe.rows_asked,
            provisional="rehearse" not in steps,
            rehearsal=next((each.rehearsal for each in evidence if each.rehearsal), None),
            seconds={"fit": made.seconds} | {key: r.seconds for key, r in steps.items()},
        )

    def _tell(
        self, stage: Stage, name: str, verb: str, result: Result[Any], done: int, total: int
    ) -> None:
        if result.error:
            self.listener(Event(stage, f"{name} failed: {result.error}", done, total, "warning"))
        else:
            self.listener(Event(stage, f"{name} {verb}", done, total))
