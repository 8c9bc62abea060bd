"""The inbox's lists. They are kept until the ledger changes."""

from datetime import UTC, date, datetime
from functools import lru_cache
from pathlib import Path
from typing import Any

from gatekeeper.ledger import queries
from gatekeeper.ledger.store import open_ledger
from gatekeeper.release.status import expiring, expiry_of, having
from gatekeeper.site.folder import Site


def lists(site: Site) -> dict[str, list[Any]]:
    """Return the lists of runs, read and checked anew whenever the ledger's files have changed."""
    files = (site.ledger_path, site.ledger_path.with_suffix(".head"))
    stats = [file.stat() for file in files if file.exists()]
    version = tuple((stat.st_ino, stat.st_size, stat.st_ctime_ns) for stat in stats)
    return _lists_at(site.ledger_path, site.secret, version, datetime.now(UTC).date())


@lru_cache(maxsize=1)
def _lists_at(path: Path, secret: bytes, version: object, today: date) -> dict[str, list[Any]]:
    """Sort what needs an officer by urgency, and the rest newest first."""
    with open_ledger(path, secret) as ledger:
        runs, deferred = list(ledger.runs().values()), queries.deferred(ledger)
    return {
        "waiting": having(runs, "awaiting_signoff"),
        "expiring": sorted(expiring(runs), key=lambda run: expiry_of(run) or today),
        "deferred": [dict(deferral, time=time) for time, deferral in reversed(deferred)],
        "refused": having(runs, "refused")[::-1],
        "released": having(runs, "released")[::-1],
        "ended": having(runs, "rejected", "withdrawn")[::-1],
    }
