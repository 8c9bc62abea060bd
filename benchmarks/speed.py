"""Whole runs against a yardstick from the same call. Let nothing else run meanwhile.

python -m benchmarks.speed --data DIR aids adult start-up scale columns million
"""

import os
import sys
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import harness
from benchmarks.harness import GATEKEEPER
from benchmarks.releases import run_request, run_table
from gatekeeper.demo.falls import write_demo

_PATIENCE = 100  # seconds, after which the rest of the yardstick's fit is projected
_TRUST = "site/trust/ca.pem"


def main() -> None:
    parser = harness.arguments(__doc__)
    parser.add_argument("parts", nargs="+", help="a table, start-up, scale, columns or million")
    parser.add_argument("--shortcut", action="store_true", help="also time --ranking full")
    options = parser.parse_args()
    with harness.workshop(options.keep) as name:
        place = Path(name)
        for part in options.parts:
            if part in (own := {"start-up": start_up, **{f.__name__: f for f in _SIMULATED}}):
                result = own[part](place / part)
            else:
                result = against_ctgan(part, options.data, place, options.shortcut)
            harness.save("speed", part, result)


def against_ctgan(table: str, data: Path, place: Path, shortcut: bool) -> dict[str, Any]:
    run = run_table(table, data, place)
    seconds = run["seconds"]
    fit = [sys.executable, "-m", "benchmarks.default_ctgan", table, data, _PATIENCE]
    yardstick = harness.timed("taskset", "-c", min(os.sched_getaffinity(0)), *fit).output.split()
    result = {
        "run_seconds": seconds,
        "ctgan_seconds": float(yardstick[-1]),
        "ctgan_finished": yardstick[-2] == "finished",
        "run_over_ctgan": round(seconds / float(yardstick[-1]), 2),
    }
    if shortcut:
        full = run_table(table, data, place, ranking="full")["seconds"]
        result |= {"ranking": run["ranking"], "run_over_full_ranking": round(seconds / full, 2)}
    return result


def start_up(folder: Path) -> dict[str, Any]:
    def typical(*words: object) -> float:
        runs = [harness.timed(GATEKEEPER, *words) for _ in range(5)]
        assert all(run.exit_code == 0 for run in runs)
        return median(run.seconds for run in runs)

    demo = harness.timed(GATEKEEPER, "demo", "--out", folder)
    return {
        "demo_seconds": demo.seconds,
        "help_seconds": typical("--help"),
        "verify_seconds": typical("verify", folder / "release", "--trust", folder / _TRUST),
    }


def scale(folder: Path) -> dict[str, Any]:
    return _growth({n: write_demo(folder / str(n), n, 0) for n in (10_000, 100_000)})


def columns(folder: Path) -> dict[str, Any]:
    return _growth({count: _measurements(folder / str(count), 5000, count) for count in (6, 60)})


def million(folder: Path) -> dict[str, Any]:
    run = run_request(_measurements(folder, 1_000_000, 20), folder, effort="quick")
    return {key: run.get(key) for key in ("status", "verifies", "seconds", "peak_gb", "released")}


def _measurements(folder: Path, patients: int, count: int) -> Path:
    """Return the draft for measurements that follow a few hidden traits, half of them as flags."""
    rng, request = np.random.default_rng(0), folder / "request.yaml"
    values = rng.normal(size=(patients, 3)) @ rng.normal(size=(3, count))
    rows = pd.DataFrame(values + rng.normal(size=values.shape)).round(1).add_prefix("x")
    rows[rows.columns[::2]] = (rows[rows.columns[::2]] > 0).astype(int)
    folder.mkdir(parents=True)
    rows.to_csv(folder / "data.csv", index=False)
    harness.timed(GATEKEEPER, "init", folder / "data.csv", "--target=x0", "-o", request)
    return request


def _growth(requests: dict[int, Path]) -> dict[str, Any]:
    runs = {size: run_request(request, request.parent) for size, request in requests.items()}
    kept = ("status", "ranking", "seconds", "peak_gb")
    sizes = {size: {key: run[key] for key in kept} for size, run in runs.items()}
    small, large = sizes.values()
    return {"sizes": sizes, "growth": round(large["seconds"] / small["seconds"], 2)}


_SIMULATED = (scale, columns, million)

if __name__ == "__main__":
    main()
