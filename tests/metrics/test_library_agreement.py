import numpy as np
import pytest
from scipy.spatial.distance import cdist

from benchmarks.plain_metrics import INFERENCE, WHOLE_TABLE, on_prepared_input
from gatekeeper.measuring.comparison import Comparison
from gatekeeper.metrics.catalogue import measure
from tests.metrics.cohorts import COMPLETE, patients, real_data


@pytest.fixture(scope="module")
def comparison(tmp_path_factory):
    real = real_data(tmp_path_factory.mktemp("scratch"), 120, names=COMPLETE)
    rows = patients(120, 3)[COMPLETE]
    rows[:20] = real.train[:20]
    rows["=Größe.cm"] *= np.linspace(0.988, 1.1, 120)  # some within the 1% tolerance, some not
    return Comparison(real_data=real, rows=rows)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", [*WHOLE_TABLE, *INFERENCE, "column_pair_trends"])
def test_the_value_is_the_librarys(comparison, name):
    np.random.seed(0)
    expected = comparison.cached(on_prepared_input)[name]()
    assert measure(comparison, [name])[0].value == pytest.approx(expected, rel=1e-4)


def test_distances_equal_a_plain_search(comparison):
    real, rows = comparison.real_data.train, comparison.rows
    numeric = ["age", "=Größe.cm"]
    span = real[numeric].max() - real[numeric].min()
    squares = cdist(rows[numeric] / span, real[numeric] / span, "sqeuclidean")
    for name in set(COMPLETE) - set(numeric):
        squares += rows[name].to_numpy()[:, None] != real[name].to_numpy()
    first, second = np.sqrt(np.sort(squares))[:, :2].T
    values = [m.value for m in measure(comparison, ["dcr_mean", "dcr_5th", "nndr_5th"])]
    expected = [first.mean(), np.percentile(first, 5), np.percentile(first / second, 5)]
    assert values == pytest.approx(expected, rel=1e-4)
