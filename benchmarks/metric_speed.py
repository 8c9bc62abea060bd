"""All 33 metrics against plain library calls, on one Adult candidate from a Gaussian copula.

    python -m benchmarks.metric_speed --data DIR

The ratio is a lower bound. Our side is the whole suite with its imports. The plain side is only the
15 SDMetrics calls that loop over rows or refit, without imports, each stopped at the cap.
"""

import argparse
import json
import math
import multiprocessing
import tempfile
import time
import warnings
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.tables import load
from gatekeeper.evaluation.metrics.catalogue import measure
from gatekeeper.evaluation.trial import Split, Trial
from gatekeeper.synthesis.models.job import Job
from gatekeeper.synthesis.models.sdv_models import gaussian_copula as generate

AGREEMENT_ROWS = 500


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--cap", type=float, default=300, help="seconds for one plain call")
    parser.add_argument("--enough", type=float, default=math.inf, help="stop at this ratio")
    parser.add_argument("--rows", type=int, help="use only so many rows")
    parser.add_argument("--out", type=Path, default=Path("benchmarks/results/metric_speed.json"))
    options = parser.parse_args()
    table = load("adult", options.data)
    schema = table.schema
    frame = table.rows.sample(options.rows or len(table.rows), random_state=0)

    def real(rows: int, scratch: str) -> Split:
        cut = rows * 4 // 5
        return Split.from_rows(
            schema=schema,
            train=frame[:cut].reset_index(drop=True),
            holdout=frame[cut:rows].reset_index(drop=True),
            train_patients=np.arange(cut),
            holdout_patients=np.arange(cut, rows),
            smallest_cell=5,
            seed=0,
            scratch=Path(scratch),
        )

    result: dict[str, Any] = {"version": 1, "rows": len(frame), "cap": options.cap, "plain": {}}
    with tempfile.TemporaryDirectory() as scratch, threadpool_limits(1):
        split = real(len(frame), scratch)
        job = Job(schema, split.train, split.train_patients, rows=None, seed=0)
        trial = Trial.from_rows(split, generate(job).rows)
        started = time.perf_counter()
        measured = measure(trial)
        result["ours_seconds"] = time.perf_counter() - started
        result["ours"] = {m.metric: {"status": m.status, "seconds": m.seconds} for m in measured}

        from benchmarks.plain_metrics import at_defaults, on_prepared_input

        small = real(min(AGREEMENT_ROWS, len(frame)), scratch)
        sample = Trial.from_rows(small, trial.rows[: len(small.train)])
        result["agreement"] = {
            name: {"ours": measure(sample, [name])[0].value, "library": _timed(call, options.cap)}
            for name, call in on_prepared_input(sample).items()
        }
        for name, call in at_defaults(trial).items():
            result["plain"][name] = _timed(call, options.cap)
            result["plain_seconds"] = sum(entry["seconds"] for entry in result["plain"].values())
            result["ratio"] = result["plain_seconds"] / result["ours_seconds"]
            options.out.write_text(json.dumps(result, indent=2) + "\n")
            if result["ratio"] >= options.enough:
                break
    print(f"At least {result['ratio']:.1f} times faster than plain calls")


def _timed(call: Callable[[], float], cap: float) -> dict[str, Any]:
    """A call that crashes counts only the time until it did."""
    context = multiprocessing.get_context("fork")  # so that imports stay out of its time
    ours, theirs = context.Pipe()
    child = context.Process(target=_answer, args=(call, theirs))
    started = time.perf_counter()
    child.start()
    child.join(cap)
    seconds, stopped = min(time.perf_counter() - started, cap), child.is_alive()
    child.kill()
    child.join()
    value = ours.recv() if ours.poll() else None
    status = "stopped" if stopped else "crashed" if child.exitcode else "finished"
    return {"status": status, "seconds": seconds, "value": value}


def _answer(call: Callable[[], float], pipe: Connection) -> None:
    warnings.simplefilter("ignore")
    np.random.seed(0)
    value = float(call())
    pipe.send(value if np.isfinite(value) else None)


if __name__ == "__main__":
    main()
