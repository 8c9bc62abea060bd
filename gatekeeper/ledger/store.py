"""The ledger's file: an append-only SQLite table under a keyed hash chain.

Each entry's link is HMAC(key, previous link ‖ entry), so without the site's secret no entry can be
edited, inserted or removed unnoticed. A shortened chain would still be a valid one; the `head`
file beside the database therefore keeps the last link, under a keyed hash of its own.
"""

import hashlib
import hmac
import json
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path

from gatekeeper.core.errors import InputError, VerificationError
from gatekeeper.files import write_atomically
from gatekeeper.ledger.entries import Entry, Run, runs

SCHEMA_VERSION = 1
_SCHEMA = (
    "CREATE TABLE entries (number INTEGER PRIMARY KEY, time TEXT NOT NULL, kind TEXT NOT NULL,"
    " run_id TEXT NOT NULL, details TEXT NOT NULL, link TEXT NOT NULL)",
    "CREATE TABLE cohorts (digest TEXT PRIMARY KEY, patients BLOB NOT NULL)",
    f"PRAGMA user_version = {SCHEMA_VERSION}",
)
_WAIT_SECONDS = 60
_as_json = json.JSONEncoder(default=repr).encode


def derive_key(secret: bytes, purpose: str) -> bytes:
    return hmac.digest(secret, f"gatekeeper ledger {purpose}".encode(), "sha256")


class Ledger:
    """The checked entries, inside one transaction that excludes every other."""

    def __init__(self, connection: sqlite3.Connection, path: Path, secret: bytes) -> None:
        self.secret = secret
        self.entries: list[Entry] = []
        self._connection, self._path = connection, path
        self._head = path.with_suffix(".head")
        self._key = derive_key(secret, "chain")
        self._links = [self._mac("start")]
        self._rows: list[tuple] = []
        self._runs: tuple[int, dict[str, Run]] = 0, {}  # of so many entries
        self._prepare()
        self._read_chain()

    def runs(self) -> dict[str, Run]:
        count, found = self._runs
        if count < len(self.entries):
            self._runs = len(self.entries), runs(self.entries[count:], found)
        return self._runs[1]

    def append(self, kind: str, run_id: str, details: Mapping[str, object]) -> None:
        time = datetime.now(UTC).isoformat(timespec="seconds")
        row = (len(self._links), time, kind, run_id, json.dumps(details, sort_keys=True))
        link = self._mac(self._links[-1], *row)
        self._connection.execute("INSERT INTO entries VALUES (?, ?, ?, ?, ?, ?)", (*row, link))
        self._accept(row, link)

    def store_cohort(self, patients: bytes) -> str:
        """Keep a set of hashes once, however many runs use it. The chain covers its digest."""
        digest = hashlib.sha256(patients).hexdigest()
        self._connection.execute("INSERT OR IGNORE INTO cohorts VALUES (?, ?)", (digest, patients))
        return digest

    def cohort(self, digest: str) -> bytes:
        query = "SELECT CAST(patients AS BLOB) FROM cohorts WHERE digest = ?"
        row = self._connection.execute(query, (digest,)).fetchone()
        if row is None or hashlib.sha256(row[0]).hexdigest() != digest:
            raise _broken(self._path, "a run's list of patients was changed or removed")
        return bytes(row[0])

    def check_cohorts(self) -> None:
        facts = [run.facts for run in self.runs().values()]
        marked = (digest for each in facts if each.marks for digest in each.marks.digests)
        for digest in {*(each.cohort for each in facts), *marked}:
            self.cohort(digest)

    def write_head(self) -> None:
        write_atomically(self._head, self._head_at(len(self.entries)))

    def _prepare(self) -> None:
        (version,) = self._connection.execute("PRAGMA user_version").fetchone()
        if version == 0:
            for statement in _SCHEMA:
                self._connection.execute(statement)
            if not self._head.exists():
                self.write_head()
        elif version != SCHEMA_VERSION:
            raise InputError(
                f"The ledger {self._path} has format {version}; this gatekeeper reads format "
                f"{SCHEMA_VERSION}.",
                "Use the version of gatekeeper that wrote it.",
            )

    def _read_chain(self) -> None:
        query = "SELECT number, time, kind, run_id, details, link FROM entries ORDER BY number"
        rows, last = self._connection.execute(query).fetchall(), _last_checked.get(self.secret)
        if last and rows[: len(last._rows)] == last._rows:
            self._rows, self._links, self.entries = last._rows[:], last._links[:], last.entries[:]
            self._runs = last._runs
        for *row, link in rows[len(self._rows) :]:
            if link != self._mac(self._links[-1], *row):
                number = len(self._links)
                raise _broken(self._path, f"entry {number} was changed or removed")
            self._accept(tuple(row), link)
        if not self._head.is_file():
            raise _broken(self._path, f"{self._head.name} is missing")
        # The head is written after the commit, so a crash may leave it behind, but never ahead.
        head = self._head.read_bytes()
        if not any(head == self._head_at(count) for count in reversed(range(len(self._links)))):
            raise _broken(self._path, f"its last entries are gone, or {self._head.name} is not its")

    def _accept(self, row: tuple, link: str) -> None:
        number, time, kind, run_id, details = row
        self._links.append(link)
        self._rows.append((*row, link))
        self.entries.append(Entry(number, datetime.fromisoformat(time), kind, run_id, details))

    def _head_at(self, count: int) -> bytes:
        return f"{SCHEMA_VERSION} {count} {self._mac('head', self._links[count])}\n".encode()

    def _mac(self, *parts: object) -> str:
        return hmac.digest(self._key, _as_json(parts).encode(), "sha256").hex()


# By the site's secret. Rows that are still the same need not be hashed and parsed again.
_last_checked: dict[bytes, Ledger] = {}


@contextmanager
def open_ledger(path: Path, secret: bytes) -> Iterator[Ledger]:
    """Check the whole chain, then commit what the block appended, unless it raises."""
    if not path.is_file():
        raise _broken(path, "the file is missing")
    try:
        with closing(sqlite3.connect(path, _WAIT_SECONDS, isolation_level=None)) as connection:
            connection.execute("BEGIN IMMEDIATE")
            ledger = Ledger(connection, path, secret)
            before = len(ledger.entries)
            yield ledger
            connection.execute("COMMIT")
            _last_checked[secret] = ledger
            if len(ledger.entries) > before:
                ledger.write_head()
    except sqlite3.DatabaseError as error:
        code = getattr(error, "sqlite_errorname", "SQLITE_ERROR")
        if code in ("SQLITE_ERROR", "SQLITE_CORRUPT", "SQLITE_NOTADB"):
            raise _broken(path, "the database is damaged") from None
        raise InputError(
            f"The ledger {path} cannot be used: {error}.",
            "Check the free space and that this account may write to the site, then try again.",
        ) from None


def _broken(path: Path, how: str) -> VerificationError:
    return VerificationError(
        f"The ledger {path} is broken: {how}.",
        "Nothing is released until it is mended. Tell the data protection officer, and restore "
        "ledger.sqlite and ledger.head together from a backup.",
    )
