"""Keeping a query from changing its database. Nothing is committed, but that alone is not enough:
several databases carry out DROP or TRUNCATE at once."""

import re
from urllib.parse import quote

import sqlalchemy

from gatekeeper.core.errors import InputError

_QUOTED_OR_COMMENT = re.compile(
    r"""'[^']*'|"[^"]*"|`[^`]*`|\[[^\]]*\]|\$(\w*)\$.*?\$\1\$|--[^\n]*|/\*(?!!).*?\*/""", re.S
)
_READS = re.compile(r"[\s(]*(select|with|values|table)\b", re.I)
_WRITES = re.compile(
    r"(?<![\w.])(alter|commit|create|delete|drop|exec|execute|grant|insert|into|merge|revoke"
    r"|truncate|update)\b",
    re.I,
)
# These refuse a change themselves, once `connect` has told them to.
_SELF_GUARDING = ("sqlite", "postgresql")
_READ_ONLY_ON_REQUEST = ("mysql", "mariadb", "oracle")


def require_one_select(query: str, dialect: str) -> None:
    words = _QUOTED_OR_COMMENT.sub(" ", query).strip().rstrip("; \t\r\n")
    if not _READS.match(words) or ";" in words:
        raise InputError(
            "The query is not one SELECT statement, so it could change the database.",
            "Write one SELECT statement. The database is only ever read.",
        )
    if dialect not in _SELF_GUARDING and (found := _WRITES.search(words)):
        raise InputError(
            f"The query holds the word {found[1].upper()}, so it could change the database.",
            "Write one SELECT statement. If that word is a column's name, put it in quotes.",
        )


def connect(url: sqlalchemy.URL) -> sqlalchemy.Connection:
    dialect = url.get_backend_name()
    if dialect == "sqlite" and url.database:
        # As a URI, so that a mistyped path is not created as an empty database.
        path = url.database if "uri" in url.query else f"file:{quote(url.database)}"
        url = url.set(database=path).update_query_dict({"mode": "ro", "uri": "true"})
    connection = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool).connect()
    if dialect == "postgresql":
        # A URL can ask for autocommit, under which there would be no read-only transaction.
        connection.execution_options(isolation_level="REPEATABLE READ", postgresql_readonly=True)
    elif dialect in _READ_ONLY_ON_REQUEST:
        connection.exec_driver_sql("SET TRANSACTION READ ONLY")
    return connection
