"""Gets candidates made and measured, and gathers the results into one `Candidate` each."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, as_completed, wait

from gatekeeper.core.measurement import Finding
from gatekeeper.core.record import Candidate
from gatekeeper.core.rehearsal import Rehearsal
from gatekeeper.execution.pool import Submit
from gatekeeper.execution.tasks import Result, Step, Task
from gatekeeper.pipeline.events import Event, Listener, Stage
from gatekeeper.synthesis.recipe import Recipe

_AUDIT: tuple[Step, ...] = ("attack", "measure")


class CandidateRunner:
    def __init__(self, submit: Submit, template: Task, listener: Listener) -> None:
        self._submit = submit
        self._template = template
        self._listener = listener
        self.recipes: dict[str, Recipe] = {}
        self._results: dict[str, dict[Step, Result]] = {}

    @property
    def candidates(self) -> list[Candidate]:
        return [_gather(self.recipes[name], self._results[name]) for name in sorted(self.recipes)]

    def table_digest(self, name: str) -> str | None:
        return next((result.table for result in self._results[name].values()), None)

    def start(self, step: Step, name: str | None = None, **details: object) -> Future[Result]:
        about: dict[str, object] = {"step": step, **details}
        if name:
            about |= {"recipe": self.recipes[name], "table": self.table_digest(name)}
        if step in ("fit", "adopt"):
            about["alpha"] = 0  # a table does not depend on it, so a new one costs no refit
        return self._submit(self._template.model_copy(update=about))

    def make(self, recipes: Sequence[Recipe]) -> None:
        """Generate and screen each recipe, in the order given."""
        running: dict[Future[Result], tuple[str, Step]] = {}
        for recipe in recipes:
            # A candidate that is trained further keeps its name, and nothing else.
            self.recipes[recipe.name], self._results[recipe.name] = recipe, {}
            step: Step = "adopt" if recipe.received else "fit"
            running[self.start(step, recipe.name)] = recipe.name, step
        self._tell_made("Training", None)
        for future in _finishing(running):
            name, step = running.pop(future)
            result = self._results[name][step] = future.result()
            if step == "screen":
                self._tell_screened(name, result)
                continue
            self._tell_made(name, result)
            if not result.error:
                running[self.start("screen", name)] = name, "screen"

    def audit(self, names: Iterable[str]) -> None:
        """Measure every remaining metric and rule."""
        running = {self.start(step, name): (name, step) for name in names for step in _AUDIT}
        self._listener(Event("audit", "Attacking and measuring", 0, len(running)))
        for done, future in enumerate(as_completed(running), start=1):
            name, step = running[future]
            result = self._results[name][step] = future.result()
            verb = "attacked" if step == "attack" else "measured"
            self._listener(_event("audit", f"{name} {verb}", name, result, done, len(running)))

    def settle(
        self, name: str, findings: Sequence[Finding], rehearsal: Rehearsal, seconds: float
    ) -> None:
        """Take what the informed attacker and the rehearsals showed."""
        settled = Result(findings=tuple(findings), rehearsal=rehearsal, seconds=round(seconds, 2))
        self._results[name]["rehearse"] = settled

    def overrule(self, name: str, finding: Finding) -> None:
        """Take what the last check found in the written files."""
        last = self._results[name]["rehearse"]
        self._results[name]["rehearse"] = last.model_copy(
            update={"findings": (*last.findings, finding)}
        )

    def unrehearsed(self, name: str) -> Candidate:
        """The candidate as its own file and holdout show it."""
        results = dict(self._results[name])
        results.pop("rehearse", None)
        return _gather(self.recipes[name], results)

    def _tell_made(self, name: str, result: Result | None) -> None:
        done = sum(bool(results) for results in self._results.values())
        message = f"{name} generated" if result else name
        self._listener(_event("generate", message, name, result, done, len(self.recipes)))

    def _tell_screened(self, name: str, result: Result) -> None:
        done = sum("screen" in results for results in self._results.values())
        crashed = sum(bool(r) and not self.table_digest(n) for n, r in self._results.items())
        total = len(self.recipes) - crashed
        self._listener(_event("screen", f"{name} screened", name, result, done, total))


def _event(
    stage: Stage, message: str, name: str, result: Result | None, done: int, total: int
) -> Event:
    if result and result.error:
        return Event(stage, f"{name} failed: {result.error}", done, total, "warning")
    return Event(stage, message, done, total)


def _finishing(running: dict[Future[Result], tuple[str, Step]]) -> Iterator[Future[Result]]:
    """Like `as_completed`, over a collection that the caller adds to and takes from."""
    while running:
        yield from wait(running, return_when=FIRST_COMPLETED).done


def _gather(recipe: Recipe, results: dict[Step, Result]) -> Candidate:
    order: tuple[Step, ...] = ("fit", "adopt", "screen", *_AUDIT, "rehearse")
    steps = {step: results[step] for step in order if step in results}
    made = next(iter(steps.values()))
    error = next((result.error for result in steps.values() if result.error), None)
    # A later step's finding for a rule replaces an earlier one's.
    findings = {f.rule: f for result in steps.values() for f in result.findings}
    return Candidate(
        name=recipe.name,
        model=recipe.model,
        title=recipe.title,
        in_study=recipe.in_study,
        rung=recipe.rung,
        budget=recipe.budget,
        stage="crashed" if error else "audited" if "attack" in steps else "screened",
        error=error,
        rows=made.rows,
        changed_cells=made.changed_cells,
        rule_breaks=made.rule_breaks,
        notes=recipe.notes,
        measurements=tuple(m for result in steps.values() for m in result.measurements),
        findings=tuple(findings.values()),
        effort=None if recipe.received else recipe.effort,
        rows_asked=recipe.rows_asked,
        provisional="rehearse" not in steps,
        rehearsal=steps["rehearse"].rehearsal if "rehearse" in steps else None,
        seconds={step: result.seconds for step, result in steps.items()},
    )
