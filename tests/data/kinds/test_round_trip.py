"""A table of random kinds is read, shown to a model, taken back and written as it was."""

import numpy as np
import pandas as pd
import pytest

from gatekeeper.cohort.clean import clean
from gatekeeper.cohort.external_file import read_synthetic
from gatekeeper.cohort.table import load_cohort
from gatekeeper.core.request import Output
from gatekeeper.synthesis.models.encoding import generate_recoded
from gatekeeper.synthesis.models.job import Job, Sample
from tests.data.kinds.hospital import CODES, drafted, hhmm, ticked, written

N = 300


def censored(rng):
    """Two analysers, so that numbers lie beyond some of the limits."""
    below, above = rng.choice(["<", "< ", "<=", "≤"]), rng.choice([">", "> ", ">=", "≥"])
    limits = [f"{below}0.5", f"{below}2", f"{above}40"][rng.integers(3) :]
    unit = rng.choice(["", " mg/l", "%"])
    cells = [f"{v:g}" for v in rng.lognormal(2, 1, N).round(rng.integers(0, 3))]
    return np.char.add(np.where(rng.random(N) < 0.3, rng.choice(limits, N), cells), unit)


def clock(rng):
    spell = rng.choice([
        "{h:02}:{m:02}", "{h}:{m:02}", "{h:02}:{m:02}:{s:02}", "{h}h {m}min", "PT{h}H{m}M",
        "{twelve}:{m:02} {half}", "{m} days {h:02}:{s:02}:00", "{long}:{m:02}",
    ]).format  # fmt: skip
    return [
        spell(h=h, m=m, s=s, twelve=(h - 1) % 12 + 1, half="AP"[h // 12] + "M", long=h * 7)
        for h, m, s in rng.integers(0, (24, 60, 60), (N, 3))
    ]


def moments(rng):
    days = pd.bdate_range("2020-01-01", periods=400)[rng.integers(0, 400, N)]
    return days + pd.to_timedelta(rng.integers(8 * 3600, 17 * 3600, N), "s")


def stay(rng):
    start = moments(rng)
    end = start + pd.to_timedelta(rng.lognormal(10, 1.5, N).round(), "s")
    return {"in": start.astype(str), "out": end.astype(str)}


def operation(rng):
    start = rng.integers(0, 1440, N)
    return {"cut": hhmm(start), "suture": hhmm(start + rng.integers(0, 200, N))}


KINDS = (
    lambda rng: {"lab": censored(rng)},
    lambda rng: {"cost": [f"${v:g}" for v in rng.integers(1, 300, N) * 2.5]},
    lambda rng: {"sbp": np.where(rng.random(N) < 0.1, rng.choice([-9, 999], N),
                                 90 + np.arange(N) % 80)},
    lambda rng: {"diag": rng.choice(CODES, N)},
    lambda rng: {"clock": clock(rng)},
    lambda rng: {"seen": moments(rng).strftime(str(rng.choice(["%Y%m%d", "%Y%m%d%H%M%S"])))},
    lambda rng: {"op_date": rng.integers(43000, 45000, N)},
    lambda rng: {"ticks": ticked(rng, N, rng.choice([";", ", ", "|", " + "]))},
    stay,
    operation,
)  # fmt: skip


@pytest.mark.parametrize("seed", range(20))
def test_every_cell_comes_back_as_it_was(tmp_path, seed):
    rng, columns = np.random.default_rng(seed), {}
    for make in rng.choice(KINDS, 4, replace=False):
        gaps = rng.random(N) < rng.choice([0, 0.1])
        columns |= {n: pd.Series(c, dtype=object).mask(gaps) for n, c in make(rng).items()}
    request, _ = drafted(pd.DataFrame({"y": np.arange(N) % 2} | columns), tmp_path)
    assert all(request.columns[name].kind or request.columns[name].forms for name in columns)
    table = load_cohort(request)
    job = Job(table.schema, table.rows, np.arange(N), N, seed)
    rows = generate_recoded(lambda shown: Sample(shown.train), job).rows
    rows = clean(rows, table.schema, {}).rows

    as_source = request.model_copy(update={"output": Output(dialect="source")})
    text = written(as_source, table, rows, tmp_path).read_text(encoding="utf-8")
    assert text.splitlines() == (tmp_path / "extract.csv").read_text(encoding="utf-8").splitlines()

    other = Output(format=("csv", "parquet", "xlsx")[seed % 3])
    path = written(request.model_copy(update={"output": other}), table, rows, tmp_path)
    pd.testing.assert_frame_equal(read_synthetic(request, path, table)[0], table.rows)
