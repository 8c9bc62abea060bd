"""The order of candidates: by the first principal component where it can be trusted, else by the
policy's score over every metric. Neither depends on the order in which candidates are given.

Privacy enters both as the risk that the attacks have measured beyond noise.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean

import numpy as np

from gatekeeper.core.measurement import Measurement
from gatekeeper.core.policy import Priorities
from gatekeeper.core.record import Candidate, Components, Ranking, TrustCheck
from gatekeeper.selection.components import (
    Axes,
    Scaling,
    principal_axes,
    rescale,
    spearman,
    subsets,
)
from gatekeeper.selection.extra_risk import extra_risks

FEWEST_CANDIDATES = 4  # through three points, one axis always explains half the variance
DROPPED = 0.3
_SCALINGS: tuple[Scaling, ...] = ("min-max", "z-score")
_DOUBTS = {
    "variance": "it explains too little of the variance",
    "agreement": "its order disagrees with the policy's score",
    "stability": "its first choice changes when metrics are dropped",
    "scaling": "its first choice changes when the scores are rescaled",
}


def candidate_scores(
    candidates: Collection[Candidate],
    standing: Collection[str],
    priorities: Priorities,
    metrics: Collection[str] | None = None,
) -> dict[str, float]:
    """The policy's score of each candidate, over these metrics or all that it has."""
    risks = extra_risks(candidates, standing, priorities)

    def score(candidate: Candidate) -> float:
        own = [m for m in candidate.measurements if metrics is None or m.metric in metrics]
        # A median would not move when a file is easy to tell from the real one.
        fidelity, utility = (
            fmean([m.score for m in own if m.family == family and m.score is not None] or [0])
            for family in ("fidelity", "utility")
        )
        weights, privacy = priorities.weights, 1 - risks[candidate.name]
        return weights.fidelity * fidelity + weights.utility * utility + weights.privacy * privacy

    return {candidate.name: score(candidate) for candidate in candidates}


def held_back_by_risk(
    candidates: Collection[Candidate],
    standing: Collection[str],
    priorities: Priorities,
    metrics: Collection[str] | None = None,
) -> list[str]:
    """Best first: the standing candidates that would take the lead without their extra risk."""
    scores = candidate_scores(candidates, standing, priorities, metrics)
    harmless = candidate_scores(candidates, (), priorities, metrics)
    leader = max(sorted(standing), key=scores.__getitem__, default=None)
    ahead = [name for name in standing if leader and harmless[name] > harmless[leader]]
    return sorted(ahead, key=lambda name: (-harmless[name], name))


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

    def without_privacy(self) -> "ScoreMatrix":
        kept = ~self.is_privacy
        metrics = [metric for metric, keep in zip(self.metrics, kept, strict=True) if keep]
        return ScoreMatrix(self.names, metrics, self.families[kept], self.scores[:, kept])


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
    candidates: Collection[Candidate],
    standing: Collection[str],
    screening: Sequence[str],
    priorities: Priorities,
) -> Ranking:
    """Try the shortcut. Its `method` is "full", with the reason, where it cannot be trusted.

    Every screened candidate shapes the axis; the first choice is the best of those `standing`.
    """
    matrix = score_matrix({c.name: c.measurements for c in candidates}, screening)
    measured = {
        m.metric for c in candidates for m in c.measurements if m.status != "not_applicable"
    }
    applicable = tuple(metric for metric in screening if metric in measured)
    if len(matrix.names) < FEWEST_CANDIDATES or "fidelity" not in matrix.families:
        return Ranking(
            method="full",
            cause="too_few_candidates",
            reason=f"PC1 needs {FEWEST_CANDIDATES} scored candidates.",
            screening_metrics=applicable,
        )
    matrix = matrix.without_privacy()
    risks = extra_risks(candidates, standing, priorities)
    project = partial(_project, matrix, priorities, np.array([risks[n] for n in matrix.names]))
    axes, merit = project(matrix.scores)
    eligible = np.array([name in standing or not standing for name in matrix.names])

    def first_choice(scores: np.ndarray, kept: np.ndarray | slice = slice(None)) -> int:
        return int(np.argmax(np.where(eligible, project(scores, kept)[1], -np.inf)))

    choice = first_choice(matrix.scores)
    draws = subsets(len(matrix.metrics), matrix.utility, DROPPED)
    survives = np.mean([first_choice(matrix.scores, kept) == choice for kept in draws])
    # Back at their former overall spread, so that a risk weighs as much against them as before.
    rescalings = [_spread_like(matrix.scores, rescale(matrix.scores, s)) for s in _SCALINGS]
    rescaled = np.mean([first_choice(scores) == choice for scores in rescalings])
    scores = candidate_scores(candidates, standing, priorities, screening)
    agreement = spearman(merit, np.array([scores[name] for name in matrix.names]))
    loadings, trust = axes.loadings[0], priorities.trust
    checks = (
        _check("variance", axes.explained[0], trust.variance),
        _check("agreement", agreement, trust.agreement),
        _check("stability", survives, trust.stability),
        _check("scaling", rescaled, 1),
    )
    doubts = "; ".join(_DOUBTS[check.check] for check in checks if not check.passed)
    return Ranking(
        method="full" if doubts else "pc1",
        cause="untrusted" if doubts else None,
        reason=f"PC1 was not trusted: {doubts}." if doubts else None,
        screening_metrics=applicable,
        components=Components(
            explained=tuple(axes.explained[:2]),
            positions=dict(zip(matrix.names, map(tuple, axes.positions[:, :2]), strict=True)),
            loadings=dict(zip(matrix.metrics, loadings, strict=True)),
        ),
        checks=checks,
        order=tuple(matrix.names[i] for i in np.argsort(-merit, kind="stable")),
    )


def with_scores(
    ranking: Ranking,
    candidates: Collection[Candidate],
    priorities: Priorities,
    standing: Collection[str],
) -> Ranking:
    """Add the policy's score of each audited candidate, which under "full" sets the order."""
    audited = sorted(candidate.name for candidate in candidates if candidate.stage == "audited")
    every = candidate_scores(candidates, standing, priorities)
    scores = {name: every[name] for name in audited}
    by_score = tuple(sorted(scores, key=lambda name: -scores[name]))
    risks = extra_risks(candidates, standing, priorities)
    return ranking.model_copy(
        update={
            "scores": scores,
            "order": ranking.order if ranking.method == "pc1" else by_score,
            "extra_risks": {name: risks[name] for name in sorted(standing) if risks.get(name)},
        }
    )


def _project(
    matrix: ScoreMatrix,
    priorities: Priorities,
    risks: np.ndarray,
    scores: np.ndarray,
    kept: np.ndarray | slice = slice(None),
) -> tuple[Axes, np.ndarray]:
    """The components of the kept metrics, and each candidate's merit along the first."""
    scores, families = scores[:, kept], list(matrix.families[kept])
    # Each metric enters with its weight in the policy's score. PC1's share of their sum is then in
    # that score's units, and the extra risk can be taken from it.
    shares = [getattr(priorities.weights, family) / families.count(family) for family in families]
    axes = principal_axes(scores * shares, matrix.is_privacy[kept])
    return axes, axes.positions[:, 0] * axes.loadings[0].sum() - priorities.weights.privacy * risks


def _spread_like(original: np.ndarray, rescaled: np.ndarray) -> np.ndarray:
    return rescaled * (original.std(axis=0).mean() / (rescaled.std(axis=0).mean() or 1))


def _check(name: str, value: float | np.floating, threshold: float) -> TrustCheck:
    return TrustCheck.model_validate(
        {"check": name, "value": value, "threshold": threshold, "passed": bool(value >= threshold)}
    )
