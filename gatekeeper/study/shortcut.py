"""How the product's shortcut fares against the full ranking, and which thresholds suit it."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import pandas as pd

from gatekeeper.core.decision import assess
from gatekeeper.core.policy import Policy, TrustThresholds
from gatekeeper.core.power import can_pass
from gatekeeper.core.record import Candidate, History, Record
from gatekeeper.core.rules import rule_set
from gatekeeper.selection.next_step import standing
from gatekeeper.selection.ranking import by_first_component, candidate_scores
from gatekeeper.study.runs import Runs, TooFew

_TUNED = list(TrustThresholds.model_fields)
_GRID = np.arange(0.3, 0.96, 0.1).round(1)
_WANTED = 0.9  # of trusted runs, in which the shortcut picks what the full ranking picks


def shortcut_trials(
    runs: Runs, policies: Sequence[Policy], without: str | None = None
) -> pd.DataFrame:
    """Each run's findings, judged by each policy. Runs in which nothing passes have no pick.

    A model that always wins makes agreement easy, so the trials can be held `without` it.
    """
    trials = []
    for (record, dataset), policy in product(
        zip(runs.records, runs.datasets, strict=True), policies
    ):
        candidates = [c for c in record.candidates if c.model != without]
        passing = _could_pass(record, candidates, policy)
        screening = record.ranking.screening_metrics
        ranking = by_first_component(candidates, passing, screening, policy.ranking)
        picks = [name for name in ranking.order if name in passing]
        if not picks:
            continue
        scores = candidate_scores(candidates, passing, policy.ranking)
        best = max(sorted(passing), key=scores.__getitem__)
        trials.append(
            {
                "policy": policy.name,
                "dataset": dataset,
                "passing": len(passing),
                "trusted": ranking.method == "pc1",
                "pc1_pick": picks[0],
                "full_pick": best,
                "same": picks[0] == best,
                "score_lost": scores[best] - scores[picks[0]],
            }
            | {check.check: check.value for check in ranking.checks}
        )
    if not trials:
        raise TooFew("a run with four fully measured candidates, one of which passes")
    return pd.DataFrame(trials).set_index(["policy", "dataset"])


def shortcut_summary(trials: pd.DataFrame) -> pd.DataFrame:
    """Under each policy's own thresholds."""
    table = {name: _tally(group, group.trusted) for name, group in trials.groupby("policy")}
    return pd.DataFrame.from_dict(table, orient="index").rename_axis("policy")


def tuned_thresholds(trials: pd.DataFrame) -> pd.DataFrame:
    """Thresholds from all tables, with the tally of choosing them anew without each table."""
    table = {}
    for name, group in trials.groupby("policy"):
        datasets = group.index.get_level_values("dataset")
        if datasets.nunique() < 3:
            continue
        trusted = np.zeros(len(group), dtype=bool)
        for dataset in datasets.unique():
            held = datasets == dataset
            trusted[held] = _trusts(group[held], _tune(group[~held]))
        table[name] = dict(zip(_TUNED, _tune(group), strict=True)) | _tally(group, trusted)
    if not table:
        raise TooFew("runs on three different tables in which a candidate passes")
    return pd.DataFrame.from_dict(table, orient="index").rename_axis("policy")


def _could_pass(record: Record, candidates: Sequence[Candidate], policy: Policy) -> set[str]:
    """A run rehearses only its leaders, so the others count if rehearsals could pass them."""
    rules, cohort = rule_set(record.version, record.unasked), record.cohort
    assessments = {c.name: assess(c, policy, History(), rules) for c in candidates}
    can_narrow = cohort.split_by != "supplied" and can_pass(
        cohort.train_patients, cohort.holdout_patients, policy, record.alpha
    )
    return standing(candidates, assessments, can_narrow)


def _trusts(trials: pd.DataFrame, thresholds: np.ndarray) -> np.ndarray:
    return (trials.scaling == 1).to_numpy() & (trials[_TUNED].to_numpy() >= thresholds).all(axis=1)


def _tune(trials: pd.DataFrame) -> np.ndarray:
    """Trust most often while right nine times in ten. Stay near the defaults where that is free."""
    defaults = np.array(list(TrustThresholds().model_dump().values()))
    same = trials.same.to_numpy()

    def merit(thresholds: np.ndarray) -> tuple[bool, int, float]:
        trusted = _trusts(trials, thresholds)
        right, count = int((trusted & same).sum()), int(trusted.sum())
        reliable = right >= _WANTED * count
        return reliable, right if reliable else right - count, -abs(thresholds - defaults).sum()

    return max(map(np.array, product(_GRID, repeat=len(_TUNED))), key=merit)


def _tally(trials: pd.DataFrame, trusted: np.ndarray | pd.Series) -> dict[str, float]:
    taken = trials[np.asarray(trusted)]
    return {
        "runs": len(trials),
        "trusted": len(taken),
        "same_pick": int(taken.same.sum()),
        "largest_score_lost": max(taken.score_lost, default=0.0),
    }
