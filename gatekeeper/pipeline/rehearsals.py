"""The last test of a candidate: the informed attacker, rehearsals where needed, and pooling."""

import math
import time
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import cached_property

from gatekeeper.core import pooling
from gatekeeper.core.gate import Outcome, judge
from gatekeeper.core.measurement import Finding
from gatekeeper.core.policy import Policy
from gatekeeper.core.power import FOLDS, SHARED_ERROR, can_pass, membership_reach, rounds_needed
from gatekeeper.core.record import Candidate, CohortFacts, History
from gatekeeper.core.rehearsal import (
    Rehearsal,
    contradicts,
    out_of_reach,
    worst_of_both,
)
from gatekeeper.core.reuse import lift_over_parts
from gatekeeper.core.rules import REHEARSED_ALARMS, REHEARSED_RULES
from gatekeeper.execution.step import Result
from gatekeeper.pipeline.candidates import CandidateRunner
from gatekeeper.pipeline.events import Event, Listener
from gatekeeper.pipeline.recipes import MOST_REHEARSED, reference_recipe, stand_in
from gatekeeper.pipeline.reuse.earlier_releases import AttackTogether, StoredFile
from gatekeeper.pipeline.steps import Conclude, Evidence, Fold, Rehearse, Score, SecondLook
from gatekeeper.synthesis.recipe import Recipe

# One holdout can be too small to show that the real rows predict anything, where five are not.
_TOO_NOISY = ("lift_kept", "not_applicable")
_BATCHES = ((0, 1), (1, 2), (2, 4), (4, None))  # of rounds


class _NotShown(Exception):
    """The bound on membership cannot be given. The message says why."""


@dataclass(eq=False)
class Rehearser:
    runner: CandidateRunner
    cohort: CohortFacts
    policy: Policy
    history: History
    alpha: float
    listener: Listener
    printed: int = 0  # real estimates that the report will show
    earlier_files: tuple[StoredFile, ...] = ()
    released_lift: Finding | None = None  # of the file that this run extends
    borrowed: int = 0  # its patients, whom the model learns from too
    _rehearsed: set[str] = field(default_factory=set)
    cut_short: set[str] = field(default_factory=set)

    @property
    def rounds(self) -> int:
        return rounds_needed(self.cohort.patients, self.policy, self.alpha, self.borrowed)

    @property
    def can_narrow(self) -> bool:
        """Whether one more candidate's undecided rules could be settled by rehearsals."""
        sides = self.cohort.train_patients, self.cohort.holdout_patients
        return (
            self.cohort.split_by != "supplied"
            and len(self._rehearsed) < MOST_REHEARSED
            and can_pass(*sides, self.policy, self.alpha)
        )

    def aim(self, candidate: Candidate) -> float:
        """Return the membership AUC at which such a file would pass beside the earlier releases."""
        if isinstance(self._earlier, str):
            return 0.5
        reach = membership_reach(self.cohort.patients, self.rounds, self.alpha)
        found = candidate.rehearsal
        if found and found.rehearsals == FOLDS * self.rounds and found.alone_upper:
            reach = max(reach, found.alone_upper - (found.alone_value or 0.5))
        limit = self.policy.privacy.membership.limit
        return pooling.headroom(limit, [*self._earlier, *self._printed]) - 1.2 * reach

    def test(self, name: str, to_the_end: bool = False) -> None:
        """Unless `to_the_end`, rehearsals stop once the candidate is unlikely to pass."""
        started = time.monotonic()
        self.cut_short.discard(name)
        try:
            findings, rehearsal = self._measure(name, to_the_end)
        except _NotShown as reason:
            findings = [Finding(rule="membership", status="failed", reason=str(reason))]
            rehearsal = Rehearsal()
            self.listener(Event("audit", f"{name}: {reason}", level="warning"))
        evidence = Evidence(findings=tuple(findings), rehearsal=rehearsal)
        self.runner.settle(name, evidence, time.monotonic() - started)

    def _measure(self, name: str, to_the_end: bool) -> tuple[list[Finding], Rehearsal]:
        if isinstance(self._earlier, str):
            raise _NotShown(self._earlier)
        candidate = self.runner.candidate(name, without="rehearse")
        recipe = self.runner.recipes[name].model_copy(update={"rows": candidate.rows})
        own = {finding.rule: finding for finding in candidate.findings}
        started = [self._start_halves(recipe), [self.runner.start(Score, name)]]
        halves, file = (self._wait(name, "informed attacker", futures) for futures in started)
        findings, rehearsal = self._conclude(own, [file, halves], ())

        missed = self._missed(findings)
        open_ = all(o.verdict != "fail" and o.rule in REHEARSED_RULES for o in missed)
        if missed and open_ and (self.can_narrow or name in self._rehearsed):
            rules = tuple(
                r for r in REHEARSED_RULES if r in {"membership", *(o.rule for o in missed)}
            )
            rounds: list[tuple[str, ...]] = []
            # Few rounds first, to see whether the others are worth their time.
            for batch in filter(None, (range(self.rounds)[a:b] for a, b in _BATCHES)):
                if not to_the_end and self._hopeless(findings, len(rounds)):
                    self.cut_short.add(name)
                    break
                self._rehearsed.add(name)
                rounds += self._rounds(recipe, rules, batch)
                findings, rehearsal = self._conclude(own, [file, halves, *rounds], rules)
        elif missed and open_ and recipe.received:
            undecided = {o.rule for o in missed if o.rule in REHEARSED_ALARMS}
            looks = self._second_looks(name, undecided) if undecided else []
            findings, rehearsal = self._conclude(own, [file, halves], (), looks)
        if self.earlier_files and not self._missed(findings):
            findings, rehearsal = self._with_earlier_files(name, findings, rehearsal)
        return list(findings.values()), rehearsal

    def _with_earlier_files(
        self, name: str, findings: dict[str, Finding], rehearsal: Rehearsal
    ) -> tuple[dict[str, Finding], Rehearsal]:
        """Attack the files together. That can only overrule the pooled bound, never lower it."""
        result = self.runner.start(AttackTogether, name, files=self.earlier_files).result()
        if result.value is None:
            raise _NotShown(f"The attack with the earlier files failed: {result.error}")
        found = result.value
        if found.status != "measured":
            return findings, rehearsal
        if contradicts(found, findings["membership"]):
            reason = (
                "Attacked together with the earlier files, it tells more than their bounds say."
            )
            findings = findings | {"membership": found.model_copy(update={"reason": reason})}
        measured = {"attacked_with": len(self.earlier_files), "together": found.value}
        return findings, rehearsal.model_copy(update=measured)

    def _second_looks(self, name: str, rules: set[str]) -> list[Finding]:
        result = self.runner.start(SecondLook, name).result()
        if result.value is None:
            raise _NotShown(f"The second look at an alarm failed: {result.error}")
        return [finding for finding in result.value.findings if finding.rule in rules]

    def _missed(self, findings: dict[str, Finding]) -> list[Outcome]:
        outcomes = judge(findings.values(), self.policy)
        return [o for o in outcomes if o.rule in findings and o.verdict != "pass"]

    def _hopeless(self, findings: dict[str, Finding], rounds_done: int) -> bool:
        if not rounds_done and self.rounds > 1:  # so small a holdout is mostly luck
            return False
        # The file's own split counts as one rehearsal that shares nothing.
        narrowing = math.sqrt((rounds_done or SHARED_ERROR**2 / FOLDS) / self.rounds)
        return any(
            out_of_reach(findings[o.rule], o.limit, narrowing) for o in self._missed(findings)
        )

    def _conclude(
        self,
        own: dict[str, Finding],
        scores: Sequence[tuple[str, ...]],
        rules: tuple[str, ...],
        second_looks: Sequence[Finding] = (),
    ) -> tuple[dict[str, Finding], Rehearsal]:
        """Every rule's finding, given these measured files."""
        result = self._concluded(scores, rules)
        rules += tuple(finding.rule for finding in second_looks)
        assert result.rehearsal and not isinstance(self._earlier, str)
        own = own | {"membership": worst_of_both(own["membership"], *result.rehearsal.own)}
        findings, contradicted = dict(own), []
        for rehearsed in (*result.findings, *second_looks):
            on_file = own[rehearsed.rule]
            if contradicts(on_file, rehearsed):
                contradicted.append(rehearsed.rule)
            elif on_file.status == "measured" or (rehearsed.rule, on_file.status) == _TOO_NOISY:
                described = on_file.model_dump(include={"drivers", "sampled_rows"})
                patients = rehearsed.patients or on_file.patients
                findings[rehearsed.rule] = rehearsed.model_copy(
                    update=described | {"patients": patients}
                )
        whole_lift = self._whole_lift(findings, rules)
        findings |= {"lift_kept": whole_lift} if whole_lift else {}
        alone = pooling.pooled_with(findings["membership"], self._printed)
        limit = self.policy.privacy.membership.limit
        findings["membership"] = pooling.with_earlier(alone, self._earlier, limit)
        return findings, result.rehearsal.model_copy(
            update={
                "rules": rules,
                "own": tuple(own[rule] for rule in rules),
                "contradicted": tuple(contradicted),
                "alone_value": alone.value,
                "alone_upper": alone.upper,
                "lift_over_parts": bool(whole_lift),
                "printed": self.printed,
                "pooled": len(self.history.releases),
                "remade": sum(r.membership_upper is None for r in self.history.releases),
            }
        )

    def _whole_lift(self, findings: dict[str, Finding], rules: tuple[str, ...]) -> Finding | None:
        """An extension's own lift is measured as well as it can be, and must not fail by itself."""
        own = findings.get("lift_kept")
        if not (self.released_lift and own) or own.status == "failed":
            return None
        missed = [outcome.verdict for outcome in self._missed({own.rule: own})]
        if "fail" in missed or (missed and own.rule not in rules):
            return None
        return lift_over_parts(self.released_lift, own, self.cohort.patients)

    @property
    def _printed(self) -> list[float]:
        members = self.cohort.train_patients
        return [pooling.auc_of_figures(self.printed, members)] if self.printed else []

    @cached_property
    def _earlier(self) -> list[float] | str:
        """The bounds of the releases that the worst-off patient may be in, or why none is known."""
        bounds = []
        for release in self.history.releases:
            recipe = stand_in(release, self.policy, self.cohort.train_rows)
            try:
                bounds.append(release.membership_upper or self._bound_of(recipe))
            except _NotShown as reason:
                return (
                    f"These patients were in a release of {release.date}, for which the ledger has "
                    f"no bound against the informed attacker. {reason}"
                )
        return pooling.worst_group(self.history, bounds)

    def _bound_of(self, recipe: Recipe | None) -> float:
        if recipe is None:
            raise _NotShown("Its model is not known, so it cannot be rehearsed either.")
        halves = self._wait(recipe.name, "informed attacker", self._start_halves(recipe))
        rounds = self._rounds(recipe, ("membership",), range(self.rounds))
        (finding,) = self._concluded([(), halves, *rounds], ("membership",)).findings
        if finding.upper is None:
            raise _NotShown(f"Rehearsing its model failed: {finding.reason}")
        return finding.upper

    def _start_halves(self, recipe: Recipe) -> list[Future[Result[str]]]:
        reference = reference_recipe(recipe, self.cohort.train_rows)
        folds = (Fold(round=0, number=number, of=2) for number in range(2))
        return [self._start(reference, fold) for fold in folds]

    def _rounds(
        self, recipe: Recipe, rules: tuple[str, ...], which: range
    ) -> list[tuple[str, ...]]:
        folds = [Fold(round=1 + r, number=n, of=FOLDS) for r in which for n in range(FOLDS)]
        # The alarms cost little, and one that the final rows leave undecided then needs no refit.
        rules = tuple(rule for rule in REHEARSED_RULES if rule in {*rules, *REHEARSED_ALARMS})
        futures = [self._start(recipe, fold, rules) for fold in folds]
        digests = self._wait(recipe.name, "rehearsals", futures)
        return [digests[start : start + FOLDS] for start in range(0, len(digests), FOLDS)]

    def _start(
        self, recipe: Recipe, fold: Fold, rules: tuple[str, ...] = ()
    ) -> Future[Result[str]]:
        step = Rehearse(context=self.runner.context, recipe=recipe, fold=fold, rules=rules)
        return self.runner.pool.start(step)

    def _concluded(self, scores: Sequence[tuple[str, ...]], rules: tuple[str, ...]) -> Evidence:
        step = Conclude(context=self.runner.context, scores=tuple(scores), rules=rules)
        result = self.runner.pool.start(step).result()
        if result.value is None:
            raise _NotShown(f"The informed attack failed: {result.error}")
        return result.value

    def _wait(
        self, name: str, what: str, futures: Sequence[Future[Result[str]]]
    ) -> tuple[str, ...]:
        digests = []
        for done, future in enumerate(futures, start=1):
            result = future.result()
            if result.value is None:
                for waiting in futures:
                    waiting.cancel()
                raise _NotShown(f"A refit on other patients failed: {result.error}")
            digests.append(result.value)
            self.listener(Event("audit", f"{name}: {what}", done, len(futures)))
        return tuple(digests)
