"""The metrics as plain library calls: the yardstick for speed, and for agreement of values."""

from collections.abc import Callable
from functools import partial
from itertools import combinations
from unittest import mock

import networkx
import numpy as np
import pandas as pd
from sdmetrics import single_table as sdm
from sdmetrics.column_pairs import ContingencySimilarity, CorrelationSimilarity
from sdmetrics.single_table.privacy import categorical_sklearn as attackers
from sklearn.metrics import mutual_info_score

from gatekeeper.evaluation.metrics.fidelity.likelihood import COMPONENTS, mixture_input
from gatekeeper.evaluation.metrics.privacy import inference
from gatekeeper.evaluation.metrics.tables import tables
from gatekeeper.evaluation.trial import Trial

INFERENCE = {
    "inference_knn": sdm.CategoricalKNN,
    "inference_nb": sdm.CategoricalNB,
    "inference_rf": sdm.CategoricalRF,
    "inference_svm": sdm.CategoricalSVM,
    "inference_ensemble": sdm.CategoricalEnsemble,
    "cap": sdm.CategoricalCAP,
    "zero_cap": sdm.CategoricalZeroCAP,
    "generalised_cap": sdm.CategoricalGeneralizedCAP,
}
WHOLE_TABLE = {
    "discrete_kl": sdm.DiscreteKLDivergence,
    "continuous_kl": sdm.ContinuousKLDivergence,
    "chi_squared": sdm.CSTest,
    "new_row_synthesis": sdm.NewRowSynthesis,
    "bn_likelihood": sdm.BNLikelihood,
    "bn_log_likelihood": sdm.BNLogLikelihood,
    "gm_log_likelihood": sdm.GMLogLikelihood,
}
Call = Callable[[], float]


def at_defaults(subject: Trial) -> dict[str, Call]:
    """Each SDMetrics call on the whole tables. Only what it cannot run without is prepared."""
    schema = subject.reference.schema
    sides = subject.reference.train, subject.rows
    calls: dict[str, Call] = {n: partial(m.compute, *sides) for n, m in WHOLE_TABLE.items()}
    text = [side.astype(str) for side in sides]
    keys, secrets = schema.with_role("quasi"), schema.with_role("sensitive")
    return calls | {name: partial(_attack, name, text, keys, secrets) for name in INFERENCE}


def on_prepared_input(subject: Trial) -> dict[str, Call]:
    """The library on what our metrics see. The tables must be small, and without gaps or dates."""
    real, synthetic = tables(subject)
    frames = []
    for rows in (real.train, synthetic):
        columns = [
            real.levels(rows, c).astype(str) if real.categorical[c] else rows[:, c]
            for c in range(rows.shape[1])
        ]
        frames.append(pd.DataFrame({f"c{c}": values for c, values in enumerate(columns)}))
    calls: dict[str, Call] = {n: partial(m.compute, *frames) for n, m in WHOLE_TABLE.items()}
    calls |= {n: partial(_on_true_tree, calls[n]) for n in ("bn_likelihood", "bn_log_likelihood")}
    numbers = frames[0].select_dtypes("number")
    clipped = frames[1][numbers.columns].clip(numbers.min(), numbers.max(), axis=1)
    calls["continuous_kl"] = partial(sdm.ContinuousKLDivergence.compute, numbers, clipped)
    calls["column_pair_trends"] = partial(_trends, frames, list(numbers))
    calls["gm_log_likelihood"] = partial(
        sdm.GMLogLikelihood.compute,
        *(pd.DataFrame(mixture_input(real, r)).add_prefix("c") for r in (real.train, synthetic)),
        n_components=int(np.clip(len(real.train) // 50, 1, COMPONENTS)),
        iterations=1,
    )
    known = subject.cached(inference.sides)
    coded = [pd.DataFrame(np.hstack([k.keys, k.secrets])).add_prefix("c") for k in known]
    names, keys = list(coded[0]), known[0].keys.shape[1]
    return calls | {n: partial(_attack, n, coded, names[:keys], names[keys:]) for n in INFERENCE}


def _on_true_tree(call: Call) -> float:
    """pomegranate's mutual information is NaN wherever a cell is empty, and its tree then
    arbitrary. So it is handed the Chow-Liu tree, and fits and evaluates that."""

    def tree(rows: np.ndarray, **settings: object) -> tuple[tuple[int, ...], ...]:
        columns = np.asarray(rows).T
        graph = networkx.complete_graph(len(columns))
        for a, b, edge in graph.edges(data=True):
            edge["weight"] = mutual_info_score(columns[a], columns[b])
        parents = dict(networkx.bfs_predecessors(networkx.maximum_spanning_tree(graph), 0))
        return tuple((parents[node],) if node else () for node in graph)

    with mock.patch("pomegranate.bayesian_network._learn_structure", tree):
        return call()


def _attack(name: str, sides: list[pd.DataFrame], keys: list[str], secrets: list[str]) -> float:
    kinds = ("KNN", "NB", "RF", "SVM")
    ensemble = {"attackers": [getattr(attackers, f"Categorical{kind}Attacker") for kind in kinds]}
    return INFERENCE[name].compute(
        *sides,
        key_fields=keys,
        sensitive_fields=secrets,
        model_kwargs=ensemble if name == "inference_ensemble" else None,
    )


def _trends(frames: list[pd.DataFrame], numeric: list[str]) -> float:
    scores = []
    for pair in combinations(frames[0], 2):
        sides = [frame[list(pair)].copy() for frame in frames]
        numbers = [name for name in pair if name in numeric]
        if len(numbers) == 2:
            scores.append(CorrelationSimilarity.compute(*sides))
        else:
            scores.append(ContingencySimilarity.compute(*sides, continuous_column_names=numbers))
    return float(np.mean(scores))
