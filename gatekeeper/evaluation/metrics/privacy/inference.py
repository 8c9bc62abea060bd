"""SDMetrics's privacy against inference: 1 − the share of training patients whose sensitive
columns an attacker gets right from their quasi-identifiers and the candidate.

The library counts a value that it has not seen as a failed attack, which makes any number look
safe. So numbers are binned, and the attacker replaces an unseen value by the commonest one.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gatekeeper.evaluation.metrics.tables import library_seed, pick, sampled, tables
from gatekeeper.evaluation.trial import MetricValue, NotApplicable, Trial

VICTIMS = 1000
LEARNER_ROWS = 1500  # an SVM's cost grows with the square of this
LOOKUP_ROWS = 50_000
KEY_BINS, KEY_LEVELS = 10, 50
SECRET_BINS, SECRET_LEVELS = 5, 20


@dataclass(frozen=True)
class Known:
    keys: np.ndarray
    secrets: np.ndarray


def inference_knn(trial: Trial) -> MetricValue:
    return _missed(trial, trial.cached(_guesses)["knn"])


def inference_nb(trial: Trial) -> MetricValue:
    return _missed(trial, trial.cached(_guesses)["nb"])


def inference_rf(trial: Trial) -> MetricValue:
    return _missed(trial, trial.cached(_guesses)["rf"])


def inference_svm(trial: Trial) -> MetricValue:
    return _missed(trial, trial.cached(_guesses)["svm"])


def inference_ensemble(trial: Trial) -> MetricValue:
    from sdmetrics.single_table.privacy.util import majority

    votes = [map(tuple, guesses.tolist()) for guesses in trial.cached(_guesses).values()]
    return _missed(trial, np.array([majority(row) for row in zip(*votes, strict=True)]))


def cap(trial: Trial) -> MetricValue:
    """Over the patients whose keys occur in the candidate. With none, nothing was attributed."""
    correct, matched = trial.cached(_attributions)
    return _reading(trial, correct[matched].mean() if matched.any() else 0, LOOKUP_ROWS)


def zero_cap(trial: Trial) -> MetricValue:
    correct, matched = trial.cached(_attributions)
    return _reading(trial, (correct * matched).mean(), LOOKUP_ROWS)


def generalised_cap(trial: Trial) -> MetricValue:
    return _reading(trial, trial.cached(_attributions)[0].mean(), LOOKUP_ROWS)


def sides(trial: Trial) -> tuple[Known, Known]:
    """The attacked training rows and the candidate, in random order, as small whole numbers."""
    schema, seed = trial.split.schema, trial.split.seed
    keys, secrets = schema.with_role("quasi"), schema.with_role("sensitive")
    if not keys or not secrets:
        raise NotApplicable("It needs both a quasi-identifier and a sensitive column.")
    real, synthetic = tables(trial)

    def levels(rows: np.ndarray, names: list[str], bins: int, most: int) -> np.ndarray:
        found = [real.quantile_levels(rows, schema.names.index(n), bins, most) for n in names]
        return np.column_stack(found).astype(np.int16)

    shuffled = np.random.default_rng(seed).permutation(len(synthetic))
    victims, published = (
        Known(
            levels(rows, keys, KEY_BINS, KEY_LEVELS),
            levels(rows, secrets, SECRET_BINS, SECRET_LEVELS),
        )
        for rows in (
            real.train[pick(len(real.train), VICTIMS, seed)],
            synthetic[shuffled[:LOOKUP_ROWS]],
        )
    )
    return victims, published


def _guesses(trial: Trial) -> dict[str, np.ndarray]:
    from sdmetrics.single_table.privacy import categorical_sklearn as library

    knn, forest = library.CategoricalKNNAttacker(), library.CategoricalRFAttacker()
    knn.predictor.set_params(n_neighbors=min(knn.predictor.n_neighbors, len(trial.rows)))
    forest.predictor.set_params(random_state=library_seed(trial.split))
    bayes, svm = library.CategoricalNBAttacker(), library.CategoricalSVMAttacker()
    attackers = {"knn": knn, "nb": bayes, "rf": forest, "svm": svm}
    return {name: _guessed_by(attacker, trial) for name, attacker in attackers.items()}


def _guessed_by(attacker: Any, trial: Trial) -> np.ndarray:
    """The library's attacker, with its own encoders and learner, fed all rows at once."""
    victims, published = trial.cached(sides)
    keys, secrets = published.keys[:LEARNER_ROWS], published.secrets[:LEARNER_ROWS]
    guesses = np.tile(secrets[0], (len(victims.keys), 1))
    varying = np.ptp(secrets, axis=0) > 0  # a constant needs no model, and the SVM refuses one
    if not varying.any():
        return guesses
    if not np.ptp(keys, axis=0).any():  # nothing tells the rows apart, so guess the commonest
        return np.tile([np.bincount(column).argmax() for column in secrets.T], (len(guesses), 1))
    asked = pd.DataFrame(victims.keys)
    for column, seen in enumerate(keys.T):
        asked[column] = asked[column].where(asked[column].isin(seen), np.bincount(seen).argmax())
    distinct, positions = np.unique(asked.to_numpy(), axis=0, return_inverse=True)
    attacker.predictor.fit(
        attacker.key_processor.fit_transform(keys),
        attacker.sensitive_processor.fit_transform(secrets[:, varying]),
    )
    predicted = attacker.predictor.predict(attacker.key_processor.transform(distinct))
    decoded = attacker.sensitive_processor.inverse_transform(predicted.reshape(len(distinct), -1))
    guesses[:, varying] = decoded[positions]
    return guesses


def _attributions(trial: Trial) -> tuple[np.ndarray, np.ndarray]:
    """For each victim: the share of the synthetic rows with the closest keys (by Hamming distance)
    that hold their secrets, and whether those keys are an exact match."""
    victims, published = trial.cached(sides)
    both = np.vstack([victims.secrets, published.secrets])
    secrets = np.unique(both, axis=0, return_inverse=True)[1]
    ours, theirs = np.split(secrets, [len(victims.keys)])
    columns = np.ascontiguousarray(published.keys.T)
    correct, matched = [], []
    for keys, secret in zip(victims.keys, ours, strict=True):
        distances = (columns != keys[:, None]).sum(axis=0, dtype=np.int16)
        closest = distances.min()
        correct.append(np.mean(theirs[distances == closest] == secret))
        matched.append(closest == 0)
    return np.array(correct), np.array(matched)


def _missed(trial: Trial, guesses: np.ndarray) -> MetricValue:
    victims, _ = trial.cached(sides)
    return _reading(trial, (guesses == victims.secrets).all(axis=1).mean(), LEARNER_ROWS)


def _reading(trial: Trial, correct: float, most: int) -> MetricValue:
    cut = sampled(VICTIMS, len(trial.split.train)) or sampled(most, len(trial.rows))
    return MetricValue(1 - float(correct), 1 - float(correct), sampled_rows=cut)
