"""Runs under kills, a full disk, a lost Dask worker and confinement, on simulated patients.

    python -m benchmarks.faults kills disk dask confined

`disk` and `confined` need root, to make namespaces of their own.
"""

import random
import shlex
import shutil
import signal
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import psutil
from distributed import LocalCluster

from benchmarks import harness
from benchmarks.harness import GATEKEEPER
from gatekeeper.demo.falls import write_demo
from gatekeeper.files import sha256_of
from gatekeeper.synthesis.models.catalogue import CATALOGUE

_KILLS = 20
_FEW = ("--models", "boosted,gaussian_copula")
_QUIET: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


class Job:
    """A cohort with a site of its own."""

    def __init__(self, folder: Path, *flags: object) -> None:
        self.site, self.out = harness.trial_site(folder, 0), folder / "run"
        words = [GATEKEEPER, "run", write_demo(folder, 3000, 0), "--effort", "quick", *flags]
        self.words = list(map(str, [*words, "--site", self.site, "--out", self.out]))

    def start(self) -> subprocess.Popen[bytes]:
        return subprocess.Popen(self.words, **_QUIET)

    def released(self) -> bool:
        return harness.verifies(self.out / "release", self.site)

    def partial(self) -> bool:
        return (self.out / "release").exists() and not self.released()


def kills(folder: Path) -> dict[str, Any]:
    """Each job is killed once, at a moment drawn over the length of a whole run, and run again."""
    whole = Job(folder / "whole", *_FEW)
    seconds, draw = harness.timed(*whole.words).seconds, random.Random(0)
    expected = sha256_of(whole.out / "release" / "synthetic.csv")
    counts = dict.fromkeys(("killed", "partial", "verified", "same_file", "work_left"), 0)
    while counts["killed"] < _KILLS:
        shutil.rmtree(folder / "killed", ignore_errors=True)
        job = Job(folder / "killed", *_FEW)
        process = job.start()
        time.sleep(draw.uniform(0, seconds))
        if process.poll() is not None:
            continue
        process.send_signal(draw.choice([signal.SIGKILL] * 4 + [signal.SIGTERM, signal.SIGINT]))
        process.wait()
        counts["killed"] += 1
        counts["partial"] += job.partial()
        counts["verified"] += job.start().wait() == 0 and job.released()
        counts["same_file"] += sha256_of(job.out / "release" / "synthetic.csv") == expected
        counts["work_left"] += (job.out / "work").exists()
    return counts


def disk(folder: Path) -> dict[str, Any]:
    """The run's folder is a small file system, which is enlarged each time that it is full."""
    job = Job(folder, *_FEW)
    job.out.mkdir()
    out, run = shlex.quote(str(job.out)), shlex.join(job.words)
    script = f"""mount -t tmpfs -o size=64k tmpfs {out}
        for size in 64k 200k 600k 1500k 100m; do
            mount -o remount,size=$size {out}
            {run} 2>&1 | grep -q 'The disk is full' || break
            test -e {out}/release && echo partial || echo full
        done
        {GATEKEEPER} verify {out}/release --trust {job.site}/trust/ca.pem >/dev/null"""
    ended = harness.timed("unshare", "--mount", "sh", "-c", script)
    stops = ended.output.split()
    return {"stops": len(stops), "partial": stops.count("partial"), "verified": not ended.exit_code}


def dask(folder: Path) -> dict[str, Any]:
    """DP noise is never repeatable, so the other nine models are compared."""
    plain = [name for name, entry in CATALOGUE.items() if not entry.differentially_private]
    flags = ("--models", ",".join(plain), "--keep-work")
    local = Job(folder / "local", *flags)
    local.start().wait()
    settings = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **settings) as cluster:
        remote = Job(folder / "remote", *flags, "--scheduler", cluster.scheduler_address)
        process = remote.start()
        while len(_tables(remote)) < 3 and process.poll() is None:
            time.sleep(0.2)
        mid_run = process.poll() is None
        psutil.Process(cluster.workers[0].pid).kill()
        process.wait()
    ours, theirs = (harness.record_of(job.out).decision for job in (local, remote))
    return {
        "killed_mid_run": mid_run,
        "candidates": len(_tables(local)),
        "equal_candidates": len(_tables(local).items() & _tables(remote).items()),
        "same_decision": ours == theirs,
        "verified": remote.released(),
    }


def confined(folder: Path) -> dict[str, Any]:
    """All models, as an account without rights or a writable home, with no network."""
    job = Job(folder)
    (folder / "home").mkdir(mode=0o555)
    for path in (folder, *folder.rglob("*")):
        shutil.chown(path, "root" if path.name == "home" else "nobody")
    # The one capability lets it read a Python that is installed in another account's home.
    nobody = (
        "setpriv --reuid nobody --regid nogroup --clear-groups "
        "--inh-caps +dac_read_search --ambient-caps +dac_read_search"
    )
    home = shlex.quote(str(folder / "home"))
    script = f"ip -o link | wc -l; HOME={home} {nobody} {shlex.join(job.words)} >/dev/null"
    ended = harness.timed("unshare", "--net", "sh", "-c", script)
    verdicts = [a.verdict for a in harness.record_of(job.out).decision.assessments.values()]
    return {
        "interfaces": int(ended.output),
        "models_crashed": verdicts.count("error"),
        "verified": ended.exit_code == 0 and job.released(),
    }


def _tables(job: Job) -> dict[str, str]:
    return {path.name: sha256_of(path) for path in job.out.glob("work/candidates/*.parquet")}


def main() -> None:
    parts: dict[str, Callable[[Path], dict[str, Any]]] = {
        part.__name__: part for part in (kills, disk, dask, confined)
    }
    parser = harness.arguments(__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    options = parser.parse_args()
    with harness.workshop(options.keep) as place:
        for name in options.parts:
            harness.save("faults", name, parts[name](Path(place) / name))


if __name__ == "__main__":
    main()
