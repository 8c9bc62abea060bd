"""Drawing a normal score: a centre from a line and boosted trees, and a smooth spread around it.

The spread is a short table of quantiles for each kind of situation. No real error is kept or drawn.
"""

from dataclasses import dataclass

import lightgbm as lgb
import numpy as np
import pandas as pd
from scipy.special import ndtr
from sklearn.tree import DecisionTreeRegressor

from gatekeeper.synthesis.models.events.examples import Examples, Settings

_LEVELS = np.linspace(-2.5, 2.5, 21)  # as normal scores
_PENALTIES = (3, 30, 300, 3000, 1e7)
_FOLDS = 3
_TRIES = 6
_WIDTHS = (0.4, 2.5)  # times the usual one


@dataclass(frozen=True, eq=False)
class _Centre:
    """Fitted without one fold of the patients, on whom its errors were measured."""

    line: np.ndarray
    booster: lgb.Booster | None

    def predict(self, features: np.ndarray) -> np.ndarray:
        centre = _along(self.line, features)
        if self.booster is None:
            return centre
        both = np.column_stack([features, centre.astype(np.float32)])
        return centre + self.booster.predict(both, num_threads=1)


@dataclass(frozen=True, eq=False)
class _Width:
    """How large a row's error tends to be. Some patients' values are steadier than others'."""

    line: np.ndarray

    def of(self, features: np.ndarray) -> np.ndarray:
        return np.clip(_along(self.line, features), *_WIDTHS)


@dataclass(frozen=True, eq=False)
class ScoreModel:
    centres: tuple[_Centre, ...]
    width: _Width
    telling: np.ndarray  # the features that tell situations apart
    situations: DecisionTreeRegressor
    spreads: np.ndarray  # by node of that tree, the errors' quantiles at _LEVELS

    def draw(
        self,
        features: np.ndarray,
        rng: np.random.Generator,
        within: tuple[np.ndarray, np.ndarray] | None = None,
    ) -> np.ndarray:
        """A score outside `within` is drawn again a few times, and then left to the caller."""
        centre = np.empty(len(features))
        # One call for a few rows is as fair as several, and much quicker.
        turns = np.arange(len(features)) * (len(features) > 200) + rng.integers(_FOLDS)
        for turn, model in enumerate(self.centres):
            if (rows := turns % len(self.centres) == turn).any():
                centre[rows] = model.predict(features[rows])
        nodes = self.situations.tree_.apply(_situation(features[:, self.telling], centre))
        scores, again = np.empty(len(features)), np.arange(len(features))
        widths = self.width.of(features)
        for _ in range(_TRIES):
            scores[again] = centre[again] + widths[again] * self._errors(nodes[again], rng)
            if within is None:
                break
            again = np.flatnonzero((scores < within[0]) | (scores > within[1]))
        return scores

    def _errors(self, nodes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        place = (rng.normal(size=len(nodes)) - _LEVELS[0]) / (_LEVELS[1] - _LEVELS[0])
        below = np.clip(place.astype(int), 0, len(_LEVELS) - 2)
        low, high = self.spreads[nodes, below], self.spreads[nodes, below + 1]
        return low + (place - below) * (high - low)


def fit_scores(scores: np.ndarray, examples: Examples, settings: Settings) -> ScoreModel:
    rng = np.random.default_rng(settings.seed)
    used = np.sort(rng.permutation(len(scores))[: settings.rows])
    scores, examples = scores[used], examples.take(used)
    features, folds = examples.features, examples.patients % _FOLDS
    lines = _lines(features, scores, folds)
    centre = np.empty(len(scores))
    for fold, line in enumerate(lines):
        centre[folds == fold] = _along(line, features[folds == fold])
    boosters = _boosters(scores, centre, examples, settings)
    centres = tuple(map(_Centre, lines, boosters))
    for fold, model in enumerate(centres):
        if model.booster:
            centre[folds == fold] = model.predict(features[folds == fold])
    sizes = np.abs(scores - centre)
    width = _Width(np.mean(_lines(features, sizes / (sizes.mean() + 1e-9), folds), axis=0))
    errors = (scores - centre) / width.of(features)
    telling = _telling(features, errors, boosters[0])
    situation = _situation(features[:, telling], centre)
    # Split on the errors' whole distribution, so that spread and skew count as well as the mean.
    below = errors[:, None] < np.quantile(errors, [0.05, 0.2, 0.5, 0.8, 0.95])
    leaf_rows = max(3 * settings.leaf_rows, len(errors) // 100)
    tree = DecisionTreeRegressor(min_samples_leaf=leaf_rows, random_state=0).fit(situation, below)
    nodes = tree.apply(situation)
    spreads = np.tile(_spread(errors), (tree.tree_.node_count, 1))
    for node in np.unique(nodes):
        if len(pd.unique(examples.patients[nodes == node])) >= 2 * settings.smallest_cell:
            spreads[node] = _spread(errors[nodes == node])
    return ScoreModel(centres, width, telling, tree, spreads)


def _spread(errors: np.ndarray) -> np.ndarray:
    return np.quantile(errors, ndtr(_LEVELS))


def _along(line: np.ndarray, features: np.ndarray) -> np.ndarray:
    return np.clip(np.nan_to_num(features) @ line[:-1] + line[-1], -3.3, 3.3)


def _situation(features: np.ndarray, centre: np.ndarray) -> np.ndarray:
    both = np.column_stack([np.nan_to_num(features, nan=-99), centre])
    return np.ascontiguousarray(both, dtype=np.float32)


def _lines(features: np.ndarray, scores: np.ndarray, folds: np.ndarray) -> list[np.ndarray]:
    """Ridge regressions, each without one fold, at the penalty that suits the folds left out."""
    design = np.column_stack([np.nan_to_num(features), np.ones(len(scores)), scores])
    grams = np.array([design[folds == f].T @ design[folds == f] for f in range(_FOLDS)])
    variances = np.append(design[:, :-2].var(axis=0) + 1e-3, 0)

    def fitted(penalty: float) -> list[np.ndarray]:
        ridge = np.diag(penalty * variances + 1e-6)
        others = grams.sum(axis=0) - grams
        return [np.linalg.solve(gram[:-1, :-1] + ridge, gram[:-1, -1]) for gram in others]

    def misfit(lines: list[np.ndarray]) -> float:
        errors = (np.append(line, -1) for line in lines)
        return sum(error @ gram @ error for error, gram in zip(errors, grams, strict=True))

    return min(map(fitted, _PENALTIES), key=misfit)


def _boosters(
    scores: np.ndarray, centre: np.ndarray, examples: Examples, settings: Settings
) -> list[lgb.Booster | None]:
    folds = examples.patients % _FOLDS
    sizes = np.bincount(folds, minlength=_FOLDS)
    if sizes.min() < 2 * settings.leaf_rows:
        return [None] * _FOLDS
    parameters = settings.parameters("l2", len(scores))
    both = np.column_stack([examples.features, centre.astype(np.float32)])
    table = lgb.Dataset(both, scores - centre, params=parameters | {"boost_from_average": False})
    boosters = []
    for fold in range(_FOLDS):
        parts = (np.flatnonzero(part).tolist() for part in (folds != fold, folds == fold))
        fitted, judged = map(table.subset, parts)
        boosters.append(lgb.Booster(parameters, fitted).add_valid(judged, "held out"))
    losses = [float(np.sum((scores - centre) ** 2))]
    while len(losses) <= settings.rounds and len(losses) - np.argmin(losses) <= 3:
        for booster in boosters:
            booster.update()
        losses.append(float(sizes @ [booster.eval_valid()[0][2] for booster in boosters]))
    if min(losses) > 0.997 * losses[0]:
        return [None] * _FOLDS
    best = int(np.argmin(losses))
    return [lgb.Booster(model_str=b.model_to_string(num_iteration=best)) for b in boosters]


def _telling(features: np.ndarray, errors: np.ndarray, booster: lgb.Booster | None) -> np.ndarray:
    """The features that go most with the errors' size, and those that the trees used most."""
    size = np.abs(errors) - np.abs(errors).mean()
    filled = np.nan_to_num(features, nan=-3)
    link = np.abs(size @ filled) / (filled.std(axis=0) + 1e-3)
    gains = booster.feature_importance("gain")[:-1] if booster else link
    return np.union1d(np.argsort(-link)[:4], np.argsort(-gains)[:3])
