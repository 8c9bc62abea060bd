"""From the measured files of one recipe to its findings."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from gatekeeper.core.measurement import Finding
from gatekeeper.core.rehearsal import Rehearsal
from gatekeeper.core.rules import rule_named
from gatekeeper.evaluation.attacks.references import Scored, reference_attacks, worst_off
from gatekeeper.evaluation.attempt import Miss, attempt
from gatekeeper.evaluation.intervals import Statistic, worst_of
from gatekeeper.evaluation.metrics.floors import Lifts, lift_finding
from gatekeeper.evaluation.repeats import mean_of, mean_of_parts
from gatekeeper.execution.tasks import Result, Task
from gatekeeper.execution.workspace import Workspace


@dataclass(frozen=True, eq=False)
class Measured:
    """What is left of one file."""

    scored: Scored
    findings: tuple[Finding, ...] = ()
    lifts: Lifts | None = None


def conclude(task: Task) -> Result:
    """The rehearsed findings and, under `own`, the informed attacker's on the file itself."""
    work = Workspace(task.work)
    own, halves, *rounds = ([_read(work.scores(d)) for d in digests] for digests in task.scores)
    evidence = Evidence(halves, rounds)
    return Result(
        findings=tuple(evidence.rehearsed(rule, task.alpha) for rule in task.rules),
        rehearsal=Rehearsal(
            references=len(halves),
            rehearsals=sum(map(len, rounds)),
            rules=task.rules,
            own=tuple(evidence.on_one_file(file, task.alpha) for file in own),
            worst_off=evidence.worst_off(own),
        ),
    )


@dataclass(frozen=True, eq=False)
class Evidence:
    halves: Sequence[Measured]
    rounds: Sequence[Sequence[Measured]] = ()

    @property
    def files(self) -> list[Measured]:
        return [file for round_ in self.rounds for file in round_]

    def on_one_file(self, file: Measured, alpha: float) -> Finding:
        return _worst("membership", self._attacks(file), alpha)

    def rehearsed(self, rule: str, alpha: float) -> Finding:
        """The rule's mean over the rehearsals. One that was not measured leaves it undecided."""
        findings = [found for file in self.files for found in file.findings if found.rule == rule]
        if rule == "lift_kept":
            return _lift([file.lifts for file in self.files if file.lifts], findings, alpha)
        if missed := [finding for finding in findings if finding.status != "measured"]:
            return missed[0]
        means = mean_of_parts(findings, rule_named(rule).ideal)
        if rule == "membership":
            each = [self._attacks(file) for file in self.files]
            means |= {name: mean_of([attacks[name] for attacks in each]) for name in each[0]}
        return _worst(rule, means, alpha)

    def worst_off(self, own: Sequence[Measured]) -> float | None:
        halves = [half.scored for half in self.halves]
        files = [(f.scored, sum(self._other_rounds(f), halves)) for f in (*own, *self.files)]
        found = worst_off(files)
        return found.value if found else None

    def _attacks(self, file: Measured) -> dict[str, Statistic]:
        halves = [half.scored for half in self.halves]
        return reference_attacks(file.scored, halves, self._other_rounds(file))

    def _other_rounds(self, file: Measured) -> list[list[Scored]]:
        return [[f.scored for f in round_] for round_ in self.rounds if file not in round_]


def mean_lifts(found: Sequence[Lifts]) -> Lifts:
    """Cross-validation: a patient's errors are averaged over the rehearsals that held them out.

    More rounds bring no new patients, so that error stays. The spread between the refits is added.
    """
    count = len(found)
    patients, owner = np.unique(np.hstack([f.patients for f in found]), return_inverse=True)

    def mean(values: list[float], errors: list[np.ndarray]) -> tuple[float, np.ndarray]:
        between = (np.array(values) - np.mean(values)) / np.sqrt(count * (count - 1))
        by_patient = np.bincount(owner, np.hstack(errors)) / count
        return float(np.mean(values)), np.hstack([by_patient, between])

    real, real_errors = mean([f.real for f in found], [f.real_errors for f in found])
    synthetic, errors = mean([f.synthetic for f in found], [f.synthetic_errors for f in found])
    return replace(
        found[0],
        real=real,
        synthetic=synthetic,
        patients=patients,
        real_errors=real_errors,
        synthetic_errors=errors,
    )


def _lift(measured: Sequence[Lifts], misses: Sequence[Finding], alpha: float) -> Finding:
    """A fold in which the target never varies has no lift, whatever the file, and is left out."""
    crashed = [miss for miss in misses if miss.status == "failed"]
    if crashed or len(measured) < 2:
        return Finding(rule="lift_kept", status="failed", reason=(crashed or misses)[0].reason)
    mean = mean_lifts(measured)
    found = attempt(lambda: lift_finding(mean, alpha))
    if isinstance(found, Miss):
        return Finding(rule="lift_kept", status="failed", reason=found.reason)
    return found.model_copy(update={"patients": len(mean.patients)})


def _worst(rule: str, attacks: dict[str, Statistic], alpha: float) -> Finding:
    interval = worst_of(list(attacks.values()), alpha, no_risk=rule_named(rule).ideal)
    parts = {name: attack.value for name, attack in attacks.items()}
    return Finding(rule=rule, **vars(interval), parts=parts)


def _read(path: Path) -> Measured:
    with np.load(path, allow_pickle=False) as arrays:
        lift = {k.removeprefix("lift_"): arrays[k][()] for k in arrays if k.startswith("lift_")}
        return Measured(
            Scored(arrays["member"], arrays["trees"], arrays["correlations"]),
            tuple(map(Finding.model_validate_json, arrays["findings"].tolist())),
            Lifts(**lift) if lift else None,
        )
