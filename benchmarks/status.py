"""How long `gatekeeper status` takes with 50 and with 5,000 runs in the ledger.

One real run is made. Its entry is then repeated, as cohorts of a first file and nine reissues each.
"""

import json
import shutil
from pathlib import Path

from benchmarks.harness import GATEKEEPER, arguments, save, timed, trial_site, workshop
from gatekeeper.demo.falls import write_demo
from gatekeeper.ledger.store import open_ledger
from gatekeeper.site.folder import Site, open_site

SIZES = (50, 5000)
REPEATS = 5


def fill(site: Site, runs: int) -> None:
    with open_ledger(site.ledger_path, site.secret) as ledger:
        real = next(entry for entry in ledger.entries if entry.kind == "run")
        for number in range(len(ledger.runs()), runs):
            first = f"run-{number - number % 10}" if number >= 10 else real.run_id
            facts = json.loads(json.dumps(real.details).replace(real.run_id, first))
            if number % 10:
                facts |= {"basis": "reissue", "builds_on": first, "parts": [first]}
            ledger.append("run", f"run-{number}", facts)


def main() -> None:
    with workshop(arguments(__doc__).parse_args().keep) as place:
        folder = Path(place)
        site, request = trial_site(folder, 0), write_demo(folder, 2000, 0)
        quick = ("--effort", "quick", "--models", "boosted")
        run = timed(GATEKEEPER, "run", request, "--site", site, "--out", folder / "run", *quick)
        assert run.exit_code == 0, run.output
        sites = {size: shutil.copytree(site, folder / f"site-{size}") for size in SIZES}
        for size, copy in sites.items():
            fill(open_site(copy), size)
        seconds = dict.fromkeys(SIZES, float("inf"))
        for size in SIZES * REPEATS:  # in turns, so that both meet the same load
            call = timed(GATEKEEPER, "status", "--site", sites[size], "--json")
            assert len(json.loads(call.output)["released"]) == size
            seconds[size] = min(seconds[size], call.seconds)
    save("status", "ledger", {"seconds": seconds, "ratio": round(seconds[5000] / seconds[50], 2)})


if __name__ == "__main__":
    main()
