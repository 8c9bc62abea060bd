"""The order of candidates: by the first principal component where it can be trusted, else by the
policy's score over every metric. Neither depends on the order in which candidates are given."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from statistics import median

import numpy as np

from gatekeeper.core.components import Scaling, principal_axes, rescale, spearman, subsets
from gatekeeper.core.measurement import FAMILIES, Family, Measurement
from gatekeeper.core.policy import Priorities, Weights
from gatekeeper.core.record import Candidate, Components, Ranking, TrustCheck

FEWEST_CANDIDATES = 4  # through three points, one axis always explains half the variance
DROPPED = 0.3
_SCALINGS: tuple[Scaling, ...] = ("min-max", "z-score")
_DOUBTS = {
    "variance": "it explains too little of the variance",
    "opposition": "it does not oppose privacy to fidelity and utility",
    "agreement": "its order disagrees with the policy's score",
    "stability": "its first choice changes when metrics are dropped",
    "scaling": "its first choice changes when the scores are rescaled",
}


def family_medians(measurements: Iterable[Measurement]) -> dict[Family, float]:
    scores: dict[Family, list[float]] = {family: [] for family in FAMILIES}
    for measurement in measurements:
        if measurement.score is not None:
            scores[measurement.family].append(measurement.score)
    return {family: median(found) for family, found in scores.items() if found}


def policy_score(measurements: Iterable[Measurement], weights: Weights) -> float:
    """The weighted sum of the family medians. A family with nothing measured earns nothing."""
    medians = family_medians(measurements)
    return sum(getattr(weights, family) * middle for family, middle in medians.items())


@dataclass(frozen=True)
class ScoreMatrix:
    """The candidates on which no metric failed × the metrics measured on all of them."""

    names: list[str]
    metrics: list[str]
    families: np.ndarray
    scores: np.ndarray

    @property
    def is_privacy(self) -> np.ndarray:
        return self.families == "privacy"

    @property
    def utility(self) -> int:
        return int(np.argmax(self.families == "utility"))


def score_matrix(
    measured: dict[str, Sequence[Measurement]], metrics: Collection[str]
) -> ScoreMatrix:
    rows = {
        name: {m.metric: m for m in measured[name] if m.metric in metrics}
        for name in sorted(measured)
    }
    rows = {
        name: row
        for name, row in rows.items()
        if len(row) == len(metrics) and all(m.status != "failed" for m in row.values())
    }
    shared = [m for m in sorted(metrics) if all(row[m].score is not None for row in rows.values())]
    families = {m.metric: m.family for row in rows.values() for m in row.values()}
    return ScoreMatrix(
        names=list(rows),
        metrics=shared,
        families=np.array([families.get(metric, "") for metric in shared], dtype=object),
        scores=np.array([[row[m].score for m in shared] for row in rows.values()], dtype=float),
    )


def by_first_component(
    candidates: Iterable[Candidate],
    standing: Collection[str],
    screening: Sequence[str],
    priorities: Priorities,
) -> Ranking:
    """Try the shortcut. Its `method` is "full", with the reason, where it cannot be trusted.

    Every screened candidate shapes the axis; the first choice is the best of those `standing`.
    """
    measured: dict[str, Sequence[Measurement]] = {c.name: c.measurements for c in candidates}
    matrix = score_matrix(measured, screening)
    if len(matrix.names) < FEWEST_CANDIDATES or set(matrix.families) != set(FAMILIES):
        return Ranking(
            method="full",
            cause="too_few_candidates",
            reason=f"PC1 needs {FEWEST_CANDIDATES} candidates scored on all three families.",
            screening_metrics=tuple(screening),
        )
    axes = principal_axes(matrix.scores, matrix.is_privacy)
    direction = 1 if priorities.prefer == "privacy" else -1
    merit = direction * axes.positions[:, 0]
    eligible = np.array([name in standing or not standing for name in matrix.names])

    def first_choice(scores: np.ndarray, kept: np.ndarray | slice = slice(None)) -> int:
        position = principal_axes(scores[:, kept], matrix.is_privacy[kept]).positions[:, 0]
        return int(np.argmax(np.where(eligible, direction * position, -np.inf)))

    choice = first_choice(matrix.scores)
    draws = subsets(len(matrix.metrics), matrix.utility, DROPPED)
    survives = np.mean([first_choice(matrix.scores, kept) == choice for kept in draws])
    rescaled = np.mean([first_choice(rescale(matrix.scores, s)) == choice for s in _SCALINGS])
    loadings = axes.loadings[0]
    opposition = min(loadings[matrix.is_privacy].mean(), -loadings[~matrix.is_privacy].mean())
    screening_scores = [
        policy_score((m for m in measured[name] if m.metric in screening), priorities.weights)
        for name in matrix.names
    ]
    trust = priorities.trust
    checks = (
        _check("variance", axes.explained[0], trust.variance),
        TrustCheck(check="opposition", value=opposition, threshold=0, passed=bool(opposition > 0)),
        _check("agreement", spearman(merit, np.array(screening_scores)), trust.agreement),
        _check("stability", survives, trust.stability),
        _check("scaling", rescaled, 1),
    )
    doubts = "; ".join(_DOUBTS[check.check] for check in checks if not check.passed)
    return Ranking(
        method="full" if doubts else "pc1",
        cause="untrusted" if doubts else None,
        reason=f"PC1 was not trusted: {doubts}." if doubts else None,
        screening_metrics=tuple(screening),
        components=Components(
            explained=tuple(axes.explained[:2]),
            positions=dict(zip(matrix.names, map(tuple, axes.positions[:, :2]), strict=True)),
            loadings=dict(zip(matrix.metrics, loadings, strict=True)),
        ),
        checks=checks,
        order=tuple(matrix.names[i] for i in np.argsort(-merit, kind="stable")),
    )


def with_scores(ranking: Ranking, candidates: Iterable[Candidate], weights: Weights) -> Ranking:
    """Add the policy's score of each audited candidate, which under "full" sets the order."""
    scores = {
        candidate.name: policy_score(candidate.measurements, weights)
        for candidate in sorted(candidates, key=lambda candidate: candidate.name)
        if candidate.stage == "audited"
    }
    by_score = tuple(sorted(scores, key=lambda name: -scores[name]))
    order = ranking.order if ranking.method == "pc1" else by_score
    return ranking.model_copy(update={"scores": scores, "order": order})


def _check(name: str, value: float | np.floating, threshold: float) -> TrustCheck:
    return TrustCheck.model_validate(
        {"check": name, "value": value, "threshold": threshold, "passed": bool(value >= threshold)}
    )
