"""The inbox's lists. Checking a long ledger takes a while, so they are kept until it changes."""

from contextlib import suppress
from datetime import UTC, date, datetime
from functools import lru_cache
from pathlib import Path
from threading import Event
from typing import Any

from gatekeeper.core.errors import GatekeeperError
from gatekeeper.release.status import status
from gatekeeper.site.folder import Site, open_site


def lists(site: Site) -> dict[str, list[Any]]:
    """Return the inbox's lists, read and checked anew whenever the ledger's files have changed."""
    return _lists_at(site.folder, *_version(site))


def keep_ready(site: Site, stop: Event) -> None:
    """Make the lists soon after each change, so that a visitor seldom waits for a long ledger."""
    seen = None
    while not stop.is_set():
        with suppress(GatekeeperError, OSError):  # the inbox will say what is wrong
            if seen != (seen := _version(site)):
                lists(site)
        stop.wait(1)


def _version(site: Site) -> tuple[object, date]:
    files = (site.ledger_path, site.ledger_path.with_suffix(".head"))
    stats = [file.stat() for file in files if file.exists()]
    version = tuple((stat.st_ino, stat.st_size, stat.st_ctime_ns) for stat in stats)
    return version, datetime.now(UTC).date()


@lru_cache(maxsize=1)
def _lists_at(folder: Path, version: object, today: date) -> dict[str, list[Any]]:
    """Sort what needs an officer by urgency, and the rest newest first."""
    found = status(open_site(folder))
    ended = [*found.withdrawn, *(run for run in found.refused if run.status == "rejected")]
    return {
        "waiting": found.waiting,
        "expiring": sorted(found.expiring, key=lambda run: run.expires or today),
        "deferred": [dict(deferral, time=time) for time, deferral in reversed(found.deferred)],
        "refused": [run for run in reversed(found.refused) if run.status == "refused"],
        "released": found.released[::-1],
        "ended": sorted(ended, key=lambda run: run.time, reverse=True),
    }
