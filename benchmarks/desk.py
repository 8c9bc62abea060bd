"""How the desk's inbox grows with the ledger: the real command, on sites with 50 and 5,000 runs.

The ledger's entries are made up, since the inbox reads no run's folder. `at_once` is the first
visit after a change, and `again` any other.
"""

import json
import subprocess
import time
from datetime import date, timedelta
from pathlib import Path
from statistics import median
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

from benchmarks import harness
from gatekeeper.ledger.entries import RunFacts
from gatekeeper.ledger.store import open_ledger
from gatekeeper.site.folder import Site, open_site

STATES = ("released", "released", "awaiting_signoff", "refused")


def enter(site: Site, numbers: range) -> None:
    with open_ledger(site.ledger_path, site.secret) as ledger:
        for number in numbers:
            facts = RunFacts(
                status=STATES[number % len(STATES)],
                folder=f"/runs/{number}",
                inputs_digest=f"{number:064x}",
                cohort=ledger.store_cohort(number.to_bytes(16)),
                patients=2000,
                policy="controlled-research",
                recipient=f"Research group {number}",
                purpose="Develop a model that predicts inpatient falls",
                expires=date.today() + timedelta(days=number % 365),
                signoff=("dpo",),
            )
            ledger.append("run", f"run-{number}", facts.model_dump(mode="json"))


def inbox_seconds(folder: Path, runs: int) -> dict[str, float]:
    site = open_site(harness.trial_site(folder, 0))
    enter(site, range(runs))
    command = [harness.GATEKEEPER, "desk", "--site", str(site.folder), "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as desk:
        try:
            url = json.loads(desk.stdout.readline())["url"]
            browser = build_opener(ProxyHandler({}), HTTPCookieProcessor())
            browser.open(url).read()

            def visit() -> float:
                started = time.perf_counter()
                assert b"Research group" in browser.open(url.partition("?")[0]).read()
                return time.perf_counter() - started

            seconds: dict[str, list[float]] = {"at_once": [], "again": []}
            for number in range(runs, runs + 9):
                enter(site, range(number, number + 1))
                seconds["at_once"].append(visit())
                seconds["again"] += [visit() for _ in range(3)]
        finally:
            desk.terminate()
    return {when: round(median(times), 4) for when, times in seconds.items()}


def main() -> None:
    with harness.workshop(harness.arguments(__doc__).parse_args().keep) as folder:
        few, many = (inbox_seconds(Path(folder) / str(runs), runs) for runs in (50, 5000))
    ratios = {visit: round(many[visit] / few[visit], 2) for visit in few}
    harness.save("desk", "inbox", {"seconds_50": few, "seconds_5000": many, "ratio": ratios})


if __name__ == "__main__":
    main()
