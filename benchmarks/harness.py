"""Runs the installed command as a user would, and keeps results as they come."""

import argparse
import contextlib
import json
import os
import platform
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from gatekeeper.core.record import Record

GATEKEEPER = str(Path(sys.executable).with_name("gatekeeper"))
RESULTS = Path(__file__).parent / "results"


@dataclass(frozen=True)
class Timed:
    exit_code: int
    output: str
    seconds: float
    peak_gb: float  # of all its processes together


def timed(*words: object, give_up: float = float("inf")) -> Timed:
    started, peak = time.monotonic(), 0
    with tempfile.TemporaryFile("w+") as output:
        process = psutil.Popen(list(map(str, words)), stdout=output, stderr=subprocess.DEVNULL)
        while process.poll() is None and time.monotonic() - started < give_up:
            with contextlib.suppress(psutil.NoSuchProcess):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
            time.sleep(min(0.25, 0.005 + (time.monotonic() - started) / 100))
        seconds = round(time.monotonic() - started, 2)
        if process.poll() is None:
            process.kill()
            process.wait()
        output.seek(0)
        return Timed(process.returncode, output.read(), seconds, round(peak / 1e9, 2))


def trial_site(folder: Path, seed: int) -> Path:
    """A site whose secret, and so whose holdout, follows from the seed."""
    site = folder / "site"
    subprocess.run(
        [GATEKEEPER, "setup", "--trial", "--site", site], check=True, capture_output=True
    )
    (site / "secret").write_bytes(seed.to_bytes(32))
    return site


def verifies(folder: Path, site: Path) -> bool:
    return timed(GATEKEEPER, "verify", folder, "--trust", site / "trust/ca.pem").exit_code == 0


def record_of(run: Path) -> Record:
    return Record.model_validate_json((run / "audit" / "record.json").read_bytes())


def save(benchmark: str, key: str, result: dict[str, Any]) -> None:
    path = RESULTS / f"{benchmark}.json"
    stored = json.loads(path.read_text()) if path.exists() else {"version": 1, "results": {}}
    stored["machine"] = f"{platform.machine()}, {os.cpu_count()} cores"
    stored["results"] = dict(sorted((stored["results"] | {key: result}).items()))
    path.write_text(json.dumps(stored, indent=1) + "\n")
    brief = {name: value for name, value in result.items() if name != "candidates"}
    print(key, json.dumps(brief), flush=True)


def arguments(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", type=Path, help="the folder with the public tables")
    parser.add_argument("--keep", type=Path, help="leave the runs' folders here")
    return parser


def workshop(keep: Path | None) -> contextlib.AbstractContextManager[Any]:
    if keep:
        keep.mkdir(parents=True, exist_ok=True)
    return contextlib.nullcontext(keep) if keep else tempfile.TemporaryDirectory()
