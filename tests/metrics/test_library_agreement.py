import numpy as np
import pytest
from scipy.spatial.distance import cdist

from benchmarks.plain_metrics import INFERENCE, WHOLE_TABLE, on_prepared_input
from gatekeeper.evaluation.metrics.catalogue import measure
from gatekeeper.evaluation.trial import Trial
from tests.metrics.cohorts import COMPLETE, patients, split


@pytest.fixture(scope="module")
def trial(tmp_path_factory):
    real = split(tmp_path_factory.mktemp("scratch"), 120, names=COMPLETE)
    rows = patients(120, 3)[COMPLETE]
    rows[:20] = real.train[:20]
    rows["=Größe.cm"] *= np.linspace(0.988, 1.1, 120)  # some within the 1% tolerance, some not
    return Trial.from_rows(real, rows)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", [*WHOLE_TABLE, *INFERENCE, "column_pair_trends"])
def test_the_value_is_the_librarys(trial, name):
    np.random.seed(0)
    expected = trial.cached(on_prepared_input)[name]()
    assert measure(trial, [name])[0].value == pytest.approx(expected, rel=1e-4)


def test_distances_equal_a_plain_search(trial):
    real, rows = trial.split.train, trial.rows
    numeric = ["age", "=Größe.cm"]
    span = real[numeric].max() - real[numeric].min()
    squares = cdist(rows[numeric] / span, real[numeric] / span, "sqeuclidean")
    for name in set(COMPLETE) - set(numeric):
        squares += rows[name].to_numpy()[:, None] != real[name].to_numpy()
    first, second = np.sqrt(np.sort(squares))[:, :2].T
    values = [m.value for m in measure(trial, ["dcr_mean", "dcr_5th", "nndr_5th"])]
    expected = [first.mean(), np.percentile(first, 5), np.percentile(first / second, 5)]
    assert values == pytest.approx(expected, rel=1e-4)
