"""Membership attacks that set a patient's score under one file against reference files.

A *round* cuts the cohort into folds, and makes one file without each. A file is only ever set
against other rounds: in those, every patient is left out equally often, so the references treat
the file's members and non-members alike.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from gatekeeper.evaluation.intervals import Statistic, auc, placements

_WORST_OFF = 0.1


@dataclass(frozen=True, eq=False)
class Scored:
    """One file. Every array has an entry for each attacked patient."""

    member: np.ndarray
    trees: np.ndarray
    correlations: np.ndarray
    histograms: np.ndarray
    tracing: np.ndarray | None = None  # two such arrays
    histories: np.ndarray | None = None


Round = Sequence[Scored]


def reference_attacks(file: Scored, halves: Round, rounds: Sequence[Round]) -> dict[str, Statistic]:
    """Each attack's AUC. `halves` is a round of two folds, and `rounds` any further ones."""
    references = [reference for round_ in (halves, *rounds) for reference in round_]
    _, left_out = _in_and_out(references)
    # The half without the patient stands for an attacker's own records of other people. Given the
    # correlations of the whole cohort, the attack would assume that they hold every record in it.
    correlations = sum(half.correlations * ~half.member for half in halves)
    histograms = sum(half.histograms * ~half.member for half in halves)
    scores = {
        "informed": file.trees - left_out,
        "informed_correlations": file.correlations - correlations,
        "informed_histograms": file.histograms - histograms,
    }
    if file.histories is not None:
        scores["whole_history"] = file.histories
    scores["combined"] = _combined(scores.values())
    scores["calibrated"] = _calibrated(file, references)[0]
    if file.tracing is not None:
        for name, traced in zip(("tracing", "wide_tracing"), file.tracing, strict=True):
            scores |= {name: traced, f"informed_{name}": _combined([traced, scores["combined"]])}
    return {name: auc(score, file.member) for name, score in scores.items()}


def _combined(scores: Iterable[np.ndarray]) -> np.ndarray:
    """Return the sum of the normal scores. Attacks that see different traces add up."""
    return np.sum([ndtri(placements(score, score)) for score in scores], axis=0)


def worst_off(files: Sequence[tuple[Scored, Sequence[Scored]]]) -> Statistic | None:
    """The calibrated attack on the tenth of the patients who move the references most.

    They are chosen by each file's references alone, so their luck in the file cannot choose them.
    """
    scores, members = [], []
    for file, references in files:
        score, influence = _calibrated(file, references)
        chosen = np.argsort(-influence, kind="stable")[: round(_WORST_OFF * len(influence))]
        scores.append(score[chosen])
        members.append(file.member[chosen])
    member = np.concatenate(members)
    return auc(np.concatenate(scores), member) if member.any() and not member.all() else None


def _calibrated(file: Scored, references: Sequence[Scored]) -> tuple[np.ndarray, np.ndarray]:
    """The score above the patient's usual one, and how far their membership is expected to move it.

    This is the likelihood ratio of Carlini et al. (2022) with one variance for all. A patient's own
    in-and-out difference is too noisy to use as it is, so it is shrunk towards that of patients
    who are as unusual.
    """
    inside, outside = _in_and_out(references)
    usual = np.mean([reference.trees for reference in references], axis=0)
    rank = np.argsort(np.argsort(usual, kind="stable")) / len(usual)
    basis = np.vander(rank, 3)
    expected = basis @ np.linalg.lstsq(basis, inside - outside, rcond=None)[0]
    trust = len(references) / (len(references) + 60)
    influence = expected + trust * (inside - outside - expected)
    share_in = np.mean([reference.member for reference in references], axis=0)
    return file.trees - (usual + (0.5 - share_in) * influence), influence


def _in_and_out(references: Sequence[Scored]) -> tuple[np.ndarray, np.ndarray]:
    scores = np.array([reference.trees for reference in references])
    member = np.array([reference.member for reference in references])
    inside, outside = ((scores * side).sum(axis=0) / side.sum(axis=0) for side in (member, ~member))
    return inside, outside
