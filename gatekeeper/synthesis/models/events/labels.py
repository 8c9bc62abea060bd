"""Drawing one of several labels: shares within a group, corrected by boosted trees.

The commonest labels are offered one after another, each as a yes-or-no choice. A label, or a pair
of group and label, that too few patients have is not learnt, and so neither is a rare succession.
"""

from dataclasses import dataclass

import lightgbm as lgb
import numpy as np
import pandas as pd
from scipy.special import expit, logit

from gatekeeper.synthesis.models.events.examples import Examples, Settings, holders

_SURE = 1e-4
_ANY = -1  # stands for the labels that are too rare within a group


@dataclass(frozen=True, eq=False)
class LabelModel:
    offered: np.ndarray  # labels, the commonest first
    chances: np.ndarray  # groups × offered: of a yes, once all earlier offers were declined
    boosters: tuple[lgb.Booster | None, ...]
    # The other labels by group, each with its group's number plus its cumulative share.
    rest: np.ndarray
    rest_ends: np.ndarray

    def draw(
        self, features: np.ndarray, groups: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        anyone = len(self.chances) - 1
        groups = np.minimum(groups, anyone)
        labels, waiting = np.empty(len(groups), int), np.arange(len(groups))
        for place, booster in enumerate(self.boosters):
            if not len(waiting):
                return labels
            chance = self.chances[groups[waiting], place]
            if booster and (open_ := _is_open(chance)).any():
                trees = booster.predict(features[waiting[open_]], raw_score=True, num_threads=1)
                chance[open_] = expit(logit(chance[open_]) + trees)
            yes = rng.random(len(waiting)) < chance
            labels[waiting[yes]], waiting = self.offered[place], waiting[~yes]
        labels[waiting] = self._others(groups[waiting], rng)
        waiting = waiting[labels[waiting] == _ANY]
        labels[waiting] = self._others(np.full(len(waiting), anyone), rng)
        return labels

    def _others(self, groups: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self.rest[
            np.searchsorted(self.rest_ends, groups + rng.uniform(1e-9, 1, len(groups)))
        ]


def fit_labels(
    labels: np.ndarray, groups: np.ndarray, examples: Examples, settings: Settings, offers: int
) -> LabelModel:
    """Labels and groups are numbered from 0. Where no label is common, it is always 0."""
    size, anyone = int(labels.max(initial=0)) + 1, int(groups.max(initial=0)) + 1
    cell = settings.fewest_holders(examples.patients)
    overall = np.bincount(labels, minlength=size) * (
        holders(labels, examples.patients, size) >= cell
    )
    ranked = np.argsort(-overall, kind="stable")[: max(np.count_nonzero(overall), 1)]
    overall = overall / overall.sum() if overall.any() else np.eye(1, size)[0]
    offered, others = np.split(ranked, [min(offers, len(ranked) - 1)])

    codes, pairs = pd.factorize(groups.astype(np.int64) * size + labels)
    counts, (group, label) = np.bincount(codes), np.divmod(pairs, size)
    common = holders(codes, examples.patients, len(pairs)) >= cell
    pooled = np.bincount(group[~common], counts[~common], anyone + 1) + 1e-6
    group, label, counts = group[common], label[common], counts[common]
    place = pd.Index(offered).get_indexer(label)
    table = pooled[:, None] * np.append(overall[offered], overall[others].sum())
    np.add.at(table, (group, place), counts)
    chances = (table / np.cumsum(table[:, ::-1], axis=1)[:, ::-1])[:, :-1]

    everyone = np.full(len(others), anyone)
    rest = pd.DataFrame(
        {
            "group": np.concatenate([group[place < 0], np.arange(anyone), everyone]),
            "label": np.concatenate([label[place < 0], np.full(anyone, _ANY), others]),
            "weight": np.concatenate(
                [counts[place < 0], pooled[:-1] * overall[others].sum(), overall[others]]
            ),
        }
    ).sort_values("group", kind="stable")
    cumulative = rest.groupby("group")["weight"].cumsum()
    ends = rest["group"] + cumulative / cumulative.groupby(rest["group"]).transform("last")

    boosters, waiting = [], np.flatnonzero(overall[labels] > 0)
    for turn, offer in enumerate(offered):
        rows = waiting[_is_open(chances[groups[waiting], turn])]
        start = logit(chances[groups[rows], turn])
        boosters.append(_boost(labels[rows] == offer, start, rows, examples, settings))
        waiting = waiting[labels[waiting] != offer]
    return LabelModel(offered, chances, tuple(boosters), rest["label"].to_numpy(), ends.to_numpy())


def telling_group(labels: np.ndarray, candidates: list[np.ndarray], patients: np.ndarray) -> int:
    """Which candidate, learnt on half of the patients, best foretells the others' labels."""
    learnt, size = patients % 2 == 0, int(labels.max(initial=0)) + 1
    overall = (np.bincount(labels[learnt], minlength=size) + 0.5) / (learnt.sum() + size / 2)

    def likelihood(groups: np.ndarray) -> float:
        pairs = pd.factorize(groups.astype(np.int64) * size + labels)[0]
        together, alone = np.bincount(pairs, learnt)[pairs], np.bincount(groups, learnt)[groups]
        return float(np.log((together + 3 * overall[labels]) / (alone + 3))[~learnt].sum())

    return int(np.argmax([likelihood(groups) for groups in candidates]))


def _is_open(chances: np.ndarray) -> np.ndarray:
    return (chances > _SURE) & (chances < 1 - _SURE)


def _boost(
    yes: np.ndarray, start: np.ndarray, rows: np.ndarray, examples: Examples, settings: Settings
) -> lgb.Booster | None:
    """Trees, as many as help on patients whom they were not fitted on."""
    sides = (len(pd.unique(examples.patients[rows[side]])) for side in (yes, ~yes))
    if len(rows) < 4 * settings.leaf_rows or min(sides) < 4 * settings.smallest_cell:
        return None
    # The commoner answer is thinned, and the starting odds allow for that (King and Zeng 2001).
    most = min(settings.rows / 2, 8 * min(yes.sum(), (~yes).sum()) + 2000)
    shares = np.minimum(most / np.array([(~yes).sum(), yes.sum()]), 1)
    kept = np.random.default_rng(settings.seed).random(len(yes)) < shares[yes.astype(int)]
    yes, start, used = yes[kept], start[kept] + np.log(shares[1] / shares[0]), rows[kept]
    held = examples.patients[used] % 6 == 0
    if held.all() or not held.any():
        return None
    parameters = settings.parameters("binary", len(used))
    table = lgb.Dataset(examples.features[used], yes, init_score=start, params=parameters)
    fitted, judged = (table.subset(np.flatnonzero(part).tolist()) for part in (~held, held))
    booster = lgb.Booster(parameters, fitted).add_valid(judged, "held out")
    losses = [np.logaddexp(0, np.where(yes, -start, start))[held].mean()]
    while len(losses) <= settings.rounds and len(losses) - np.argmin(losses) <= 8:
        booster.update()
        losses.append(booster.eval_valid()[0][2])
    if (losses[0] - min(losses)) * held.sum() < 2:
        return None
    return lgb.Booster(model_str=booster.model_to_string(num_iteration=int(np.argmin(losses))))
