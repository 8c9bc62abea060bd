"""Exact and near copies, judged against how often real patients match each other.

If the file were just more patients, a synthetic row would be as likely as a real one to match a
given patient. So matches of both kinds are ranked together, most striking first, and the rule
trips when synthetic ones crowd the top. That needs about a dozen copies, where telling members
from non-members needs thirty. One is enough if it is far beyond anything that happens naturally.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gatekeeper.core.measurement import Finding
from gatekeeper.evaluation.attacks import matching
from gatekeeper.evaluation.attacks.blocking import SUSPECTS, natural_suspects
from gatekeeper.evaluation.attacks.encoding import EncodedCohort
from gatekeeper.evaluation.attacks.likeness import lead, perfect, rarity
from gatekeeper.evaluation.attacks.search import nearest
from gatekeeper.evaluation.attacks.views import View, distinct
from gatekeeper.evaluation.intervals import odds_bounds

_DEPTHS = (12, 16, 22, 30, 42, 60, 100, 200, 400)
_ALPHA = 0.005  # at each depth, on top of the factors below
# Natural matches come in pairs, and an honest model sits a little closer to its training rows.
_TIMES_NATURAL = 2
# A model that crowds the typical patient matches non-members too, and that is no leak...
_TIMES_HOLDOUT = 3
# ...but this far above nature it has seen them as well.
_TIMES_NATURAL_FOR_ANYONE = 10
_BLATANT_ALPHA = 3e-5  # nominal: real tails are heavier than exponential
_NEIGHBOURS = 8
_NEAR = 0.05  # a match is a near copy if it is as striking as this share of the natural ones


@dataclass(frozen=True, eq=False)
class _Ranking:
    """By patient, how striking their match is, or 0 for none."""

    synthetic: np.ndarray
    natural: np.ndarray


def copies(view: View) -> Finding:
    """The share of patients who are copied, beyond what chance explains."""
    cohort = view.cohort
    leads = _leads(view)
    exposure = _exposure(view, leads)
    near = _Ranking(_by_patient(cohort, leads), cohort.cached(_natural_leads))
    exact = _exact(view)
    blatant = near.synthetic > _blatant(near.natural, exposure)

    proven = max(blatant.sum(), *(_crowding(r, cohort.member, exposure) for r in (exact, near)))
    likely, most = np.max([_surplus(r, exposure) for r in (exact, near)], axis=0)
    if not matching.is_exhaustive(cohort) and likely > SUSPECTS / 2 and not cohort.member.all():
        likely, most = np.maximum((likely, most), _from_the_sample(view, near, exposure))
    estimate = max(proven, likely) if proven else 0
    members = cohort.member.sum()
    rows = np.flatnonzero(~np.isnan(leads))
    rows = rows[np.argsort(-leads[rows], kind="stable")]
    flagged = int(np.ceil(proven))
    # The tests stop at a few hundred matches. A surplus is surely real beyond its counting noise.
    surely = max(proven, estimate - 3 * np.sqrt(len(cohort.member)))
    return Finding(
        rule="copies",
        value=min(estimate / members, 1),
        lower=min(surely / members, 1),
        upper=min(max(most, estimate, _DEPTHS[0]) / members, 1),
        patients=len(cohort.member),
        drivers=matching.drivers(view, rows[:flagged], rows[flagged:]) if flagged else (),
        parts={
            "exact_members": (exact.synthetic[cohort.member] > 0).sum(),
            "exact_holdout": (exact.synthetic[~cohort.member] > 0).sum(),
            "exact_expected": (exact.natural[cohort.member] > 0).sum() * exposure,
            "beyond_any_natural_match": blatant.sum(),
        },
    )


def _exposure(view: View, leads: np.ndarray) -> float:
    """How many synthetic matches to expect for each natural one: the ratio of the tables' sizes.

    Both are counted in distinct rows, of which a coarse table has few.

    Padding a file with noise must not excuse its copies. So rows beyond the cohort's own number
    count only as far as they are the nearest match of real patients.
    """
    by_size = len(view.cached(distinct)) / len(
        np.unique(view.cohort.cached(_natural_duplicates)[0])
    )
    by_matches = (leads >= 0).sum() / max((leads < 0).sum(), 1)
    return float(min(by_size, max(by_matches, 1)))


def _crowding(ranking: _Ranking, member: np.ndarray, exposure: float) -> float:
    """A lower bound on the number of patients copied, from the top of the joint ranking."""
    joint = np.concatenate([ranking.synthetic, ranking.natural])
    joint = np.sort(joint[joint > 0])[::-1]
    proven = 0.0
    for cut in np.unique(joint[np.minimum(_DEPTHS, len(joint)) - 1]) if len(joint) else ():
        matched, natural = ranking.synthetic >= cut, int((ranking.natural >= cut).sum())
        inside, outside = int(matched[member].sum()), int(matched[~member].sum())
        tests = [(inside + outside, _TIMES_NATURAL_FOR_ANYONE * exposure)]
        if inside * (~member).sum() >= _TIMES_HOLDOUT * outside * member.sum():
            tests.append((inside, _TIMES_NATURAL * exposure * member.mean()))
        for hits, allowed in tests:
            odds = odds_bounds(hits, natural, _ALPHA)[0]
            # A few rows can all be lucky, however few matches they should have had.
            if odds > allowed and hits >= _DEPTHS[0] / 2:
                proven = max(proven, hits * (1 - allowed / odds))
    return proven


def _surplus(ranking: _Ranking, exposure: float) -> tuple[float, float]:
    """By how many synthetic matches outnumber the expected ones: most likely, and at most.

    Deep in the ranking the difference is mostly noise, so the depth that shows it best is taken.
    """
    cuts = np.sort(ranking.synthetic[ranking.synthetic > 0])[::-1]
    cuts = cuts[cuts >= _near_enough(ranking)]
    if not len(cuts):
        return 0, 0
    natural = len(ranking.natural) - np.searchsorted(np.sort(ranking.natural), cuts)
    hits = np.searchsorted(-cuts, -cuts, side="right")
    surplus, error = hits - exposure * natural, np.sqrt(hits + exposure**2 * natural)
    return max(surplus[np.argmax(surplus - error)], 0), (surplus + 3 * error).max()


def _near_enough(ranking: _Ranking) -> float:
    """No deeper than the search of a large cohort reaches."""
    depth = int(np.clip(_NEAR * len(ranking.natural), _DEPTHS[3], SUSPECTS / 2))
    return float(np.sort(ranking.natural)[-depth:][0])


def _from_the_sample(view: View, near: _Ranking, exposure: float) -> tuple[float, float]:
    """There are more copies than the search follows up, but the attacked patients are a sample."""
    cohort, panel, cut = view.cohort, matching.attacked(view.cohort), _near_enough(near)
    leads = lead(cohort, view.cached(matching.matches).best, _two_nearest(cohort, panel.rows)[0])
    hits = (panel.worst(leads[panel.rows])[panel.member] > cut).sum()
    each = cohort.member.sum() / panel.member.sum()
    surplus = each * hits - exposure * (near.natural[cohort.member] > cut).sum()
    return surplus, surplus + 3 * each * np.sqrt(hits)


def _blatant(natural: np.ndarray, exposure: float) -> float:
    """A lead that chance all but never gives: two to three times the largest natural one.

    In an exponential tail the largest of n is about θ ln n, and each further θ is e times rarer.
    """
    if (natural > 0).sum() < _DEPTHS[0]:
        return np.inf
    largest = natural.max()
    scale = largest / np.log(len(natural))
    return largest + scale * np.log(max(exposure, 1) / _BLATANT_ALPHA)


def _exact(view: View) -> _Ranking:
    """Exact matches, ranked by how rare the row's values are."""
    cohort, rare = view.cohort, view.cohort.cached(perfect)
    prints, twinned = cohort.cached(_natural_duplicates)
    copied = np.isin(prints, view.synthetic.fingerprints())
    return _Ranking(_by_patient(cohort, rare * copied), _by_patient(cohort, rare * twinned))


def _natural_duplicates(cohort: EncodedCohort) -> tuple[np.ndarray, np.ndarray]:
    prints = cohort.rows.fingerprints()
    holders = pd.Series(cohort.patients).groupby(prints).transform("nunique").to_numpy()
    return prints, holders > 1


def _leads(view: View) -> np.ndarray:
    """By row, the best synthetic match's lead over the nearest other patient. NaN if unscanned."""
    cohort = view.cohort
    if matching.is_exhaustive(cohort):
        first, _ = cohort.cached(_all_nearest)
    else:
        first, _ = _two_nearest(cohort, view.cached(matching.scanned))
    return lead(cohort, view.cached(matching.matches).best, first)


def _natural_leads(cohort: EncodedCohort) -> np.ndarray:
    """By patient, the nearest other patient's lead over the next."""
    if matching.is_exhaustive(cohort):
        first, second = cohort.cached(_all_nearest)
    else:
        first, second = _two_nearest(cohort, natural_suspects(cohort))
    return _by_patient(cohort, lead(cohort, first, second))


def _all_nearest(cohort: EncodedCohort) -> tuple[np.ndarray, np.ndarray]:
    return _two_nearest(cohort, np.arange(len(cohort.rows)))


def _two_nearest(cohort: EncodedCohort, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """By row, the scores of the two nearest other patients. NaN outside `rows`."""
    levels, owners = cohort.rows.levels, cohort.patients
    k = int(min(np.bincount(owners).max() + 1, _NEIGHBOURS))
    found = nearest(cohort.cached(rarity), levels[rows], levels, k, (owners[rows], owners))
    another = owners[found.rows] != owners[found.rows[:, :1]]
    another[:, -1] = True
    first, second = np.full((2, len(levels)), np.nan)
    first[rows] = found.scores[:, 0]
    second[rows] = found.scores[np.arange(len(rows)), another.argmax(axis=1)]
    return first, second


def _by_patient(cohort: EncodedCohort, by_row: np.ndarray) -> np.ndarray:
    largest = np.zeros(len(cohort.member))
    np.maximum.at(largest, cohort.patients, np.nan_to_num(by_row))
    return largest
