"""Rehearsals: one recipe measured on further trials, and the findings that these add up to.

A rehearsal's file is measured and never kept. What is left of it are figures by patient.
"""

import io
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import NormalDist
from typing import Any

import numpy as np

from gatekeeper.core.measurement import Finding
from gatekeeper.core.power import SHARED_ERROR
from gatekeeper.core.rules import REHEARSED_ALARMS, rule_named
from gatekeeper.evaluation.attacks import alarms, informed
from gatekeeper.evaluation.attacks.findings import measured
from gatekeeper.evaluation.attacks.history_tracing import history_scores
from gatekeeper.evaluation.attacks.references import Scored, reference_attacks, worst_off
from gatekeeper.evaluation.attacks.tracing import tracing_scores
from gatekeeper.evaluation.attempt import Miss, attempt
from gatekeeper.evaluation.intervals import Statistic, worst_of
from gatekeeper.evaluation.metrics.floors import Lifts, lift_finding, lifts
from gatekeeper.evaluation.trial import Split, Trial

# A rehearsal's findings are taken at this error rate, so that a bound is one standard error away.
ONE_ERROR = NormalDist().cdf(-1)


@dataclass(frozen=True, eq=False)
class Measured:
    """What is left of one file."""

    scored: Scored
    findings: tuple[Finding, ...] = ()
    lifts: Lifts | None = None

    def packed(self) -> bytes:
        parts = {"scored": vars(self.scored), "lift": vars(self.lifts) if self.lifts else {}}
        arrays: dict[str, Any] = {
            f"{name}_{k}": v for name in parts for k, v in parts[name].items() if v is not None
        }
        packed = io.BytesIO()
        np.savez(packed, findings=[found.model_dump_json() for found in self.findings], **arrays)
        return packed.getvalue()

    @classmethod
    def read(cls, path: Path) -> "Measured":
        with np.load(path, allow_pickle=False) as arrays:
            scored, lift = (
                {k.removeprefix(prefix): arrays[k][()] for k in arrays if k.startswith(prefix)}
                for prefix in ("scored_", "lift_")
            )
            findings = tuple(map(Finding.model_validate_json, arrays["findings"].tolist()))
        return cls(Scored(**scored), findings, Lifts(**lift) if lift else None)


def measure_trial(trial: Trial, first: Split, rules: Sequence[str] = ()) -> Measured:
    """Score the file for the informed attacker, and measure these rules on it.

    Scores use the encoding of the run's `first` split, so that a patient's compare across files.
    Rules need a trial whose error rate is `ONE_ERROR`.
    """
    scored_on = trial if trial.split is first else replace(trial, split=first)
    attacked = first.cached(informed.attacked).patients
    member = ~trial.split.held_out[attacked]
    traced = tracing_scores(trial, attacked), history_scores(trial, attacked)
    trees, correlations, histograms = informed.log_likelihoods(scored_on)
    scored = Scored(member, trees, correlations, histograms, *traced)
    findings = list(measured(trial, (rule for rule in rules if rule != "lift_kept")))
    found = attempt(lambda: lifts(trial)) if "lift_kept" in rules else None
    if isinstance(found, Miss):
        findings.append(Finding(rule="lift_kept", status=found.status, reason=found.reason))
        found = None
    return Measured(scored, tuple(findings), found)


@dataclass(frozen=True, eq=False)
class Rehearsals:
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
        if rule in REHEARSED_ALARMS:
            return alarms.pooled(findings)
        means = mean_of_parts(findings, rule_named(rule).ideal)
        if rule == "membership":
            each = [self._attacks(file) for file in self.files]
            for name in dict.fromkeys(name for attacks in each for name in attacks):
                # A fold in which a file aimed at nothing gives the tracing attacker only a guess.
                guess = Statistic(0.5, 0)
                means[name] = mean_of([attacks.get(name, guess) for attacks in each])
        return _worst(rule, means, alpha)

    def worst_off(self, own: Sequence[Measured]) -> tuple[float, float] | tuple[None, None]:
        """Return the AUC among the most exposed tenth, and its one-sided 95% bound."""
        halves = [half.scored for half in self.halves]
        files = [(f.scored, sum(self._other_rounds(f), halves)) for f in (*own, *self.files)]
        if not (found := worst_off(files)):
            return None, None
        shared = Statistic(found.value, found.error * (SHARED_ERROR if self.rounds else 1))
        return found.value, worst_of([shared], 0.05, no_risk=0.5).upper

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


def _lift(each: Sequence[Lifts], misses: Sequence[Finding], alpha: float) -> Finding:
    """A fold in which the target never varies has no lift, whatever the file, and is left out."""
    crashed = [miss for miss in misses if miss.status == "failed"]
    if crashed or len(each) < 2:
        return (crashed or misses)[0]
    mean = mean_lifts(each)
    found = attempt(lambda: lift_finding(mean, alpha))
    if isinstance(found, Miss):
        return Finding(rule="lift_kept", **vars(found))
    return found.model_copy(update={"patients": len(mean.patients)})


def _worst(rule: str, attacks: dict[str, Statistic], alpha: float) -> Finding:
    interval = worst_of(list(attacks.values()), alpha, no_risk=rule_named(rule).ideal)
    parts = {name: attack.value for name, attack in attacks.items()}
    return Finding(rule=rule, **vars(interval), parts=parts)


def mean_of(repeats: Sequence[Statistic]) -> Statistic:
    """A few repeats can agree by luck, so their spread is never taken below one's own error."""
    values = np.array([repeat.value for repeat in repeats])
    spread = max(values.std(ddof=1), np.sqrt(np.mean([repeat.error**2 for repeat in repeats])))
    return Statistic(float(values.mean()), float(SHARED_ERROR * spread / np.sqrt(len(values))))


def mean_of_parts(findings: Sequence[Finding], no_risk: float) -> dict[str, Statistic]:
    """Each attack's mean. Averaging the best attack of every rehearsal would add up their luck.

    No part counts for more than its finding, which leaves out what the rule does not judge. What a
    finding holds beyond its best part is added to all of them.
    """
    repeats: dict[str, list[Statistic]] = {}
    for finding in findings:
        assert finding.value is not None and finding.upper is not None
        beyond = max(finding.value - max(no_risk, *finding.parts.values()), 0)
        for name, part in finding.parts.items():
            value = min(part + beyond, finding.value)
            repeats.setdefault(name, []).append(Statistic(value, finding.upper - finding.value))
    return {name: mean_of(found) for name, found in repeats.items() if len(found) > 1}
